// A range of one line's slots, owned by one thread. It is opened, offered entries in order, and
// closed. Entries are worked off in batches, so that their rows can be prefetched.
#pragma once

#include <utility>

#include "reduce/line_stack.h"

namespace stridewise {

struct Entry {
  Size slot, number;
};

class Window {
 public:
  Window(const LineStack& stack, Size most_slots);

  void open(const Line& line, Size first_slot, Size end_slot, bool sorted = false);

  // Offers entry_at(k) for k in [0, count), and keeps those whose slots are ours, without a branch.
  template <class EntryAt>
  void offer(Size count, EntryAt entry_at) {
    for (Size done = 0; done < count;) {
      Size stop = std::min(count, done + 2 * batch - pending_);
      Size kept = pending_, first = first_slot_, size = size_;
      for (; done < stop; ++done) {
        Entry entry = entry_at(done);
        slots_[kept] = entry.slot - first;
        entries_[kept] = entry.number;
        kept += std::uint64_t(entry.slot - first) < std::uint64_t(size);
      }
      pending_ = kept;
      if (pending_ >= batch) flush();
    }
  }

  // Offers every entry of the line, to a window that has all of its slots.
  void offer_all();

  // Offers our slots' entries from a sorted index. `taken` is the line's take in that order, if
  // known.
  void offer_sorted(const Indices& offsets, const Indices& order, const Indices& taken);

  void close();

 private:
  // Enough entries to hide the cost of a call, and few enough for the innermost cache.
  static constexpr Size batch = 512;

  void flush();
  void combine(Size count);
  void begin_new_slots(Size count);
  const char* load_weights(Size first, Size count, Size known);

  const LineStack& stack_;
  Line line_;
  Size first_slot_, size_, heads_;
  Table target_, table_, args_;
  bool far_table_, sorted_;

  Size pending_ = 0;
  Size slots_[2 * batch], entries_[2 * batch], taken_[2 * batch];
  const char *rows_[2 * batch], *weights_[2 * batch];

  Size at_once_;  // how many rows, and their weights, are packed at a time
  Scratch<char> terms_, factors_, accumulators_;

  // For a counted stack. Between windows, all of counts_ is 0.
  std::vector<Size> counts_;
  Scratch<Size> touched_;
  Size touched_count_ = 0;
};

}  // namespace stridewise
