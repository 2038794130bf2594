// The ways to share a reduction among threads. reduce.cpp says when each is used.
#pragma once

#include "reduce/buckets.h"
#include "reduce/window.h"

namespace stridewise {

using Windows = PerThread<Window>;

// Each thread owns a range of slots, and picks its entries out of the whole index.
void reduce_by_owners(const Layout& layout, const Line& line, const Windows& windows, int threads);

// The entries are first dealt into buckets of neighbouring slots, each of which fits in cache.
void reduce_by_buckets(const Layout& layout, const Line& line, Buckets& buckets,
                       const Windows& windows, int threads);

// The entries come sorted by slot.
void reduce_sorted(const Layout& layout, const Line& line, const Windows& windows, int threads);

// Lines of single elements that lie side by side in memory advance together, a strip at a time.
// Does the whole reduction and returns true, or does nothing and returns false.
bool try_strips(Layout& layout);

// Cuts [first, end) into at most `parts` ranges, each with about as many of the sampled slots.
std::vector<Size> balanced_cuts(std::vector<Size> sample, Size first, Size end, Size parts);

}  // namespace stridewise
