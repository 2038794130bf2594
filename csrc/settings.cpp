#include "settings.h"

#include <algorithm>
#include <cstdio>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

namespace stridewise {
namespace {

// A cache may be shared by a cluster of cores, or by other virtual machines, so a size that the
// system reports is believed only within these bounds.
constexpr Size least_cache = 128 << 10, most_cache = 1 << 20;
constexpr Size least_shared_cache = 2 << 20, most_shared_cache = 32 << 20;

#ifdef __APPLE__
Size cache_bytes(int level) {
  Size bytes = 0;
  std::size_t length = sizeof bytes;
  sysctlbyname(level == 2 ? "hw.l2cachesize" : "hw.l3cachesize", &bytes, &length, nullptr, 0);
  return bytes;
}
#else
// The number that starts one of the files that describe a cache, or 0.
Size read_number(int cache, const char* name) {
  char path[80];
  std::snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", cache, name);
  std::FILE* file = std::fopen(path, "re");
  if (!file) return 0;
  int number = 0;
  bool found = std::fscanf(file, "%9d", &number) == 1;
  std::fclose(file);
  return found ? number : 0;
}

// sysconf is not asked: it gives nothing on Arm, and the sum over a socket's caches on AMD.
Size cache_bytes(int level) {
  for (int cache = 0; Size found = read_number(cache, "level"); ++cache) {
    if (found == level) return read_number(cache, "size") << 10;
  }
  return 0;
}
#endif

}  // namespace

void read_cache_sizes() {
  Size own = cache_bytes(2), shared = std::max(own, cache_bytes(3));
  if (own <= 0) return;
  settings.cache = std::clamp(own / 2, least_cache, most_cache);
  settings.shared_cache = std::clamp(shared / 2, least_shared_cache, most_shared_cache);
}

}  // namespace stridewise
