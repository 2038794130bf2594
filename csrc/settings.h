// The sizes that kernels choose their paths by.
#pragma once

#include <atomic>

#include "array.h"

namespace stridewise {

// Tests shrink the sizes, so that small arrays take the paths meant for large ones.
struct Settings {
  std::atomic<int> threads{1};
  std::atomic<Size> grain{512 << 10};  // the least memory traffic worth waking a thread for
  // The two cache budgets. Each is half of a cache, since other data passes through it too.
  std::atomic<Size> cache{256 << 10};        // what one core can count on keeping close
  std::atomic<Size> shared_cache{16 << 20};  // what a job can count on keeping out of memory
};
inline Settings settings;

// Sets the cache budgets from this machine's caches, where the system tells their sizes.
void read_cache_sizes();

// Whether this much memory overflows a core's own cache.
inline bool is_far(Size bytes) { return bytes > 2 * settings.cache; }

}  // namespace stridewise
