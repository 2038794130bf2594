#include "settings.h"

#include <algorithm>

#include "system.h"

namespace stridewise {
namespace {

// A cache may be shared by a cluster of cores, or by other virtual machines, so a size that the
// system reports is believed only within these bounds.
constexpr Size least_cache = 128 << 10, most_cache = 1 << 20;
constexpr Size least_shared_cache = 2 << 20, most_shared_cache = 32 << 20;

}  // namespace

void read_cache_sizes() {
  Size own = os::cache_bytes(2), shared = std::max(own, os::cache_bytes(3));
  if (own <= 0) return;
  settings.cache = std::clamp(own / 2, least_cache, most_cache);
  settings.shared_cache = std::clamp(shared / 2, least_shared_cache, most_shared_cache);
}

}  // namespace stridewise
