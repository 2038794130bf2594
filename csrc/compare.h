#pragma once

#include <cstring>

#include "pool.h"

namespace stridewise {

// Whether two contiguous arrays hold the same bytes.
inline bool same_bytes(const Array& left, const Array& right) {
  require(left.is_contiguous() && right.is_contiguous(), "same_bytes: need contiguous arrays");
  Size bytes = left.size() * left.itemsize;
  if (bytes != right.size() * right.itemsize) return false;
  std::atomic<bool> same{true};
  parallel_ranges(bytes, threads_for(2 * bytes), [&](Size begin, Size end) {
    if (same && std::memcmp(left.data + begin, right.data + begin, end - begin) != 0) same = false;
  });
  return same;
}

}  // namespace stridewise
