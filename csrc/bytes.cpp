#include "bytes.h"

#include <sys/mman.h>

#include <cstdlib>

#include "pool.h"

namespace stridewise {

constexpr Size page = 4096;
constexpr Size two_huge_pages = 4 << 20;

// Whoever has turned off NumPy's huge pages wants none under our arrays either.
[[maybe_unused]] const bool huge_pages_wanted = [] {
  const char* setting = std::getenv("NUMPY_MADVISE_HUGEPAGE");
  return !setting || std::atoi(setting) != 0;
}();

void advise_huge_pages([[maybe_unused]] char* data, [[maybe_unused]] Size bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < two_huge_pages || !huge_pages_wanted) return;
  Size into_page = reinterpret_cast<std::uintptr_t>(data) % page;
  madvise(data - into_page, bytes + into_page, MADV_HUGEPAGE);
#endif
}

void touch_pages(const Array& array) {
  Size bytes = array.size() * array.itemsize;
  if (bytes < two_huge_pages || !array.is_contiguous()) return;
  parallel_ranges(bytes / page, threads_for(bytes), [&](Size begin, Size end) {
    for (Size p = begin; p < end; ++p) array.data[p * page] = 0;
  });
}

}  // namespace stridewise
