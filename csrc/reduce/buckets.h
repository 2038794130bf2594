// A stable partition of a line's entries into buckets of neighbouring slots.
//
// The index is partitioned a chunk at a time, which needs no pass over the whole of it first, stays
// in cache, and lets an entry's place in its chunk and its slot in its bucket share 32 bits.
//
// A bucket's entries are spread all over the operands, so each would cost a cache miss in each.
// Where all that an entry needs is a word or two (its `take` and its weight, or a source of single
// elements), those are carried along into the buckets' order, and its record is only its slot.
#pragma once

#include "reduce/window.h"

namespace stridewise {

class Buckets {
 public:
  Buckets(const LineStack& stack, int threads);

  // Partitions a line's entries. Returns the line that their numbers now refer to.
  Line partition(const Line& line, int threads);

  Size count() const { return count_; }
  Size first_slot(Size bucket) const { return bucket << bits_; }
  Size entries_in(Size bucket) const;
  std::vector<Size> sample_slots(Size bucket) const;

  // Reduces the slots [first, end) of a bucket.
  void reduce(Size bucket, Size first, Size end, const Line& partitioned, Window& window) const;

 private:
  struct Sorter {
    Sorter(Size slots, Size capacity) : offsets(slots + 1), order(capacity) {}
    Scratch<std::int32_t> offsets;
    Scratch<Size> order;
  };

  void partition_chunk(const Line& line, Size chunk);
  template <class Body>
  void for_each_run(Size bucket, Size first_chunk, Size end_chunk, Body body) const;
  void offer_sorted(Size bucket, Window& window) const;

  const LineStack& stack_;
  int bits_;
  Size count_, chunk_, chunks_;
  Size row_width_, weight_width_;  // the bytes carried for each entry, or 0
  bool sorts_;
  std::vector<std::uint32_t> starts_;
  Scratch<std::uint32_t> records_;
  Scratch<char> rows_, weights_;
  PerThread<Scratch<std::uint32_t>> places_;  // where each bucket's next entry goes
  PerThread<Sorter> sorters_;
};

}  // namespace stridewise
