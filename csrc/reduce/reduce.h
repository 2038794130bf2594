// Scatter in all its forms, and aggregate. Along dim, for each entry e in order:
//   target[index[e]] = reducer(target[index[e]], weight[e] * source[take[e]])
// Each slot of the target has one owning thread, which applies the slot's entries in order, so the
// result is the serial loop's at any thread count.
//
// From the top down:
//
//   LineStack stack(reduction)               the whole job, as independent 1-D reductions
//   for each Line of the stack:              shared among threads, if there are enough lines
//     for each range of the line's slots:    small enough for the cache; shared among threads
//       Window.open(range)                   copy in the start
//       for each Batch of its entries:       in order; the strategy says how they are found
//         locate the entries' rows, and begin the slots that are met for the first time
//         Arithmetic.combine(batch)          the only step that depends on dtype and reducer
//       Window.close()                       divide a mean, and round to the target's dtype
//
// The strategies are in strategies.h. The simplest jobs skip the middle: when rows can be combined
// where they lie, Arithmetic.stream runs a whole line with no Window and no Batch. Entries that are
// sorted by slot come as Segments in place of a Batch.
#pragma once

#include <atomic>

#include "index.h"

namespace stridewise {

enum class Reducer { assign, sum, prod, mean, max, min };

// Throws std::invalid_argument for a code that is not a Reducer.
inline void check_known(Reducer reducer) {
  switch (reducer) {
    case Reducer::assign:
    case Reducer::sum:
    case Reducer::prod:
    case Reducer::mean:
    case Reducer::max:
    case Reducer::min:
      return;
  }
  throw std::invalid_argument("reduce: unknown reducer");
}

// A slot with more entries than this is a large group: a single-precision sum of them may be off by
// more than one part in 10,000.
constexpr Size most_in_serial_mean = 4096;

// The entries' shape is the source's, with the index's length along dim.
struct Reduction {
  Reducer reducer;
  int dim;
  bool include_self;
  Array target;
  Array source;
  Array index;  // of the entries' shape, or 1-D along dim
  // The rest are optional.
  Array start;           // the target's first values; broadcasts. Without it, the target's own
  Array take;            // 1-D
  Array weight;          // broadcasts to the entries; 0-D may be of the accumulator's dtype
  Array offsets, order;  // from sort_index, to spare a sort. With no order, the index is sorted
  Array sorted_take;     // take[order], to spare a cache miss for each entry
  Array sorted_weight;   // weight[order], likewise, if there is one weight an entry
  Array arg;             // int32 or int64, filled with -1; gets the winning entry of max or min
  // An entry takes no part if its index or its take has this value. A sort must already have left
  // out all such entries, and checked their takes.
  Ignored ignored, ignored_take;
  mutable std::atomic<bool> met_large_group{false};  // set once a mean has met a large group
};

// Throws std::out_of_range on a bad index, with the target partly written. Any other exception
// comes from running out of scratch memory or from a malformed Reduction.
void reduce(const Reduction& reduction);

}  // namespace stridewise
