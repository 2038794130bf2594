#pragma once

#include <cstring>

#include "index.h"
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

// Whether an index has the values of a contiguous copy, which is uint16 or int32. The narrower
// that is, the less of the cache a comparison takes from the work that follows it.
inline bool same_index(const Array& copy, const Array& index) {
  require(copy.is_contiguous() && index.ndim == 1 && copy.size() == index.size(),
          "same_index: mismatch");
  std::atomic<bool> same{true};
  auto compare = [&](auto narrow, auto wide) {
    using Narrow = decltype(narrow);
    using Wide = decltype(wide);
    parallel_ranges(
        copy.size(), threads_for(2 * index.size() * index.itemsize), [&](Size begin, Size end) {
          auto differs = [&, left = copy.data, right = index.data](Size step) {
            Wide bits = 0;
            for (Size k = begin; k < end; ++k) {
              bits |= Wide(load<Narrow>(left + k * size_of<Narrow>)) ^ load<Wide>(right + k * step);
            }
            return bits != 0;
          };
          Size step = index.strides[0];
          if (same && (step == size_of<Wide> ? differs(size_of<Wide>) : differs(step)))
            same = false;
        });
  };
  with_index_type(index.dtype, [&](auto wide) {
    if (copy.dtype == DType::uint16) return compare(std::uint16_t{}, wide);
    require(copy.dtype == DType::int32, "same_index: the copy must be uint16 or int32");
    compare(std::int32_t{}, wide);
  });
  return same;
}

}  // namespace stridewise
