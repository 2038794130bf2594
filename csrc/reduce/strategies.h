// The ways to share a reduction among threads. Two have conditions of their own, and are tried
// first; choose.cpp picks among the rest.
#pragma once

#include "reduce/buckets.h"
#include "reduce/window.h"
#include "tally.h"

namespace stridewise {

enum class Strategy {
  serial,      // one thread applies a line's entries in their own order
  runs,        // the same, with a slot kept in registers for as long as the index repeats it
  buckets,     // see reduce_by_buckets
  sorted,      // the caller has sorted the entries by slot
  sort_first,  // as sorted, after a sort of our own
};

inline bool is_serial(Strategy strategy) {
  return strategy == Strategy::serial || strategy == Strategy::runs;
}

// The strategy for a line that this many threads could share.
Strategy choose_strategy(const LineStack& stack, int threads);

using Windows = PerThread<Window>;

// The entries are first partitioned into buckets of neighbouring slots, each of which fits in
// cache, so that the table passes through memory once.
void reduce_by_buckets(const LineStack& stack, const Line& line, Buckets& buckets,
                       const Windows& windows, int threads);

// The entries come sorted by slot.
void reduce_sorted(const LineStack& stack, const Line& line, const SortedEntries& sorted,
                   const Windows& windows, int threads);

// Lines of single elements that lie side by side in memory advance together, a strip at a time.
// Does the whole reduction and returns true, or does nothing and returns false.
bool try_strips(LineStack& stack);

// The same, for a few wide rows that go into a copy of a large table.
bool try_row_by_row(const LineStack& stack);

}  // namespace stridewise
