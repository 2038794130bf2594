// A stable partition of a line's entries into buckets of neighbouring slots.
//
// The index is partitioned a chunk at a time, which needs no pass over the whole of it first, stays
// in cache, and lets an entry's place in its chunk and its slot in its bucket share 32 bits.
#pragma once

#include "reduce/window.h"

namespace stridewise {

class Buckets {
 public:
  explicit Buckets(const Layout& layout)
      : entries_(layout.entries),
        bits_(layout.window_bits),
        count_(((layout.slots - 1) >> bits_) + 1),
        chunk_(std::min(std::max(settings.cache / 8, 16 * count_), Size(1) << (31 - bits_))),
        chunks_(ceil_div(entries_, chunk_)),
        starts_(chunks_ * (count_ + 1)),
        records_(entries_) {}

  void deal(const Indices& indices, int threads) {
    parallel_each(chunks_, threads, [&](Size chunk) { deal_chunk(indices, chunk); });
  }

  Size count() const { return count_; }
  Size first_slot(Size bucket) const { return bucket << bits_; }

  Size entries_in(Size bucket) const {
    Size total = 0;
    for_each_run(bucket, [&](Size length, auto) { total += length; });
    return total;
  }

  // Calls body(length, entry_at) for each chunk's run of a bucket's entries, in order.
  template <class Body>
  void for_each_run(Size bucket, Body body) const {
    for (Size chunk = 0; chunk < chunks_; ++chunk) {
      const std::uint32_t* start = &starts_[chunk * (count_ + 1) + bucket];
      const std::uint32_t* run = records_.data() + chunk * chunk_ + start[0];
      // The bounds matter only if the index changed between the two passes of deal_chunk().
      body(Size(start[1]) - start[0], [run, bits = bits_, slot = first_slot(bucket),
                                       number = chunk * chunk_, last = entries_ - 1](Size k) {
        return Entry{slot + (run[k] & ((1u << bits) - 1)),
                     std::min(number + (run[k] >> bits), last)};
      });
    }
  }

 private:
  void deal_chunk(const Indices& indices, Size chunk) {
    const Size first = chunk * chunk_, length = std::min(chunk_, entries_ - first);
    const int bits = bits_;
    auto for_each_slot = [&](auto body) {
      with_index_type(indices.dtype, [&](auto type) {
        const Indices from = indices.advanced(first * indices.step);
#pragma GCC unroll 4
        for (Size k = 0; k < length; ++k) {
          body(k, checked<decltype(type)>(from.data + k * from.step, from.limit));
        }
      });
    };
    // next[b] goes from bucket b's count to its start to its end, which is the start of b + 1.
    std::uint32_t* next = &starts_[chunk * (count_ + 1) + 1];
    std::uint32_t* records = records_.data() + first;
    std::fill_n(next, count_, 0);
    for_each_slot([=](Size, Size slot) { ++next[slot >> bits]; });
    std::uint32_t total = 0;
    for (Size bucket = 0; bucket < count_; ++bucket) total += std::exchange(next[bucket], total);
    for_each_slot([=](Size k, Size slot) {
      std::uint32_t place = next[slot >> bits]++;
      if (place >= length) throw_bad_index();
      records[place] = std::uint32_t(k << bits | (slot & ((1u << bits) - 1)));
    });
  }

  Size entries_;
  int bits_;
  Size count_, chunk_, chunks_;
  std::vector<std::uint32_t> starts_;
  Scratch<std::uint32_t> records_;
};

}  // namespace stridewise
