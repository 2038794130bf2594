// The ways to share a reduction among threads. Strips are tried first; reduce.cpp picks among the
// rest.
#pragma once

#include "reduce/buckets.h"
#include "reduce/window.h"
#include "tally.h"

namespace stridewise {

enum class Strategy { serial, buckets, sorted };

using Windows = PerThread<Window>;

// The entries are first dealt into buckets of neighbouring slots, each of which fits in cache,
// so that the table passes through memory once.
void reduce_by_buckets(const LineStack& stack, const Line& line, Buckets& buckets,
                       const Windows& windows, int threads);

// The entries come sorted by slot.
void reduce_sorted(const LineStack& stack, const Line& line, const Windows& windows, int threads);

// Lines of single elements that lie side by side in memory advance together, a strip at a time.
// Does the whole reduction and returns true, or does nothing and returns false.
bool try_strips(LineStack& stack);

}  // namespace stridewise
