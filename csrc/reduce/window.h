// A range of one line's slots, owned by one thread. It is opened, offered entries in order, and
// closed. Entries are worked off in batches, so that their rows can be prefetched.
#pragma once

#include <utility>

#include "reduce/segments.h"
#include "reduce/sorted.h"

namespace stridewise {

struct Entry {
  Size slot, number;
};

class Window {
 public:
  Window(const LineStack& stack, Size most_slots, bool sorted = false);

  void open(const Line& line, Size first_slot, Size end_slot);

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

  // The same, for an index that comes in runs of one value. No entry may be ignored.
  void offer_runs();

  // Offers the entries from `first` on, whose slots are counted from our first. Only for a
  // streamable stack.
  void offer_consecutive(const Indices& slots, Size first, Size count);

  // For entries sorted by slot: opens the window, which must then be offered at least one part.
  void open_sorted(const Line& line, Size first_slot, Size end_slot);
  void offer_sorted(const SortedPart& part);

  void close();

 private:
  // Enough entries to hide the cost of a call, and few enough for the innermost cache.
  static constexpr Size batch = 512;

  void flush();
  void count_segments(Size first, Size count);
  void offer_segments(const SortedPart& part, Size first, Size count);
  void pack(char* terms, const Rows& rows) const;
  void combine(Rows rows, Rows weights);
  void begin_new_slots(Size count);
  void begin_slots_from(Size seen);
  Rows source_rows(Size first, const Size* numbers, Size count) const;
  Rows weight_rows(Size first, const Size* numbers, Size count) const;
  const char* load_weights(const Rows& weights);

  const LineStack& stack_;
  Line line_;
  Size first_slot_, size_, heads_;
  Table target_, table_, args_;
  bool far_table_;

  Size pending_ = 0;
  Size slots_[2 * batch], entries_[2 * batch]{}, taken_[2 * batch]{};

  // For sorted entries.
  CombineSegments in_registers_;  // or null
  // Until the table has been started: what slots without entries get, and what the others start
  // from.
  Initial start_, initial_;
  Size segment_slots_[batch], segment_ends_[batch];
  Scratch<char> start_row_, identity_row_;

  Size weights_at_once_, rows_at_once_;  // how many entries' weights or rows are packed at a time
  Scratch<char> terms_, factors_, accumulators_;

  // For a counted stack. Between windows, all of counts_ is 0.
  std::vector<Size> counts_;
  Scratch<Size> touched_;
  Size touched_count_ = 0;
  bool new_slots_are_rare_;
};

}  // namespace stridewise
