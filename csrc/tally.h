// Lets a test see which paths the kernels took, and how much work they did. It is off otherwise,
// and is never touched for a single entry, so it costs nothing that can be measured.
#pragma once

#include <atomic>

#include "array.h"

namespace stridewise {

enum class Event {
  // One for each reduction that takes the strategy.
  serial,
  runs,
  buckets,
  sorted,
  sort_first,
  strips,
  row_by_row,
  // At least one for each call that runs the loop.
  segments,      // sorted entries, combined in registers
  side_by_side,  // the same, of single elements that lie in order
  fused_start,   // the same, with no pass to copy the start
  bucket_sort,   // a bucket is sorted by slot
  carried,       // a bucket's values are streamed from their carried copy
  uncached,      // stores bypass the cache
  packed_rows,   // a gather transposes its table first
  channels,      // a copy shuffles 2 to 8 channels
  next_table,    // a gather prefetches the table of its next run
  // One for each entry, each time that a reduction partitions it, passes over it or applies it.
  visit,
};
constexpr int event_count = int(Event::visit) + 1;

struct Tally {
  std::atomic<bool> on{false};
  std::atomic<Size> counts[event_count]{};
};
inline Tally tally;

inline void note(Event event, Size times = 1) {
  if (tally.on.load(std::memory_order_relaxed)) tally.counts[int(event)] += times;
}

}  // namespace stridewise
