#include "bytes.h"

#include <cstdlib>

#include "pool.h"
#include "system.h"

namespace stridewise {

constexpr Size page = 4096;
constexpr Size two_huge_pages = 4 << 20;

// Whoever has turned off NumPy's huge pages wants none under our arrays either.
const bool huge_pages_wanted = [] {
  const char* setting = std::getenv("NUMPY_MADVISE_HUGEPAGE");
  return !setting || std::atoi(setting) != 0;
}();

void advise_huge_pages(char* data, Size bytes) {
  if (bytes >= two_huge_pages && huge_pages_wanted) os::prefer_huge_pages(data, bytes);
}

void touch_pages(const Array& array) {
  Size bytes = array.size() * array.itemsize;
  if (bytes < two_huge_pages || !array.is_contiguous()) return;
  parallel_ranges(bytes / page, threads_for(bytes), [&](Size begin, Size end) {
    for (Size p = begin; p < end; ++p) array.data[p * page] = 0;
  });
}

}  // namespace stridewise
