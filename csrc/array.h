// What every kernel takes: a pointer, a shape and strides.
#pragma once

#include <cstdint>
#include <stdexcept>

namespace stridewise {

using Size = std::int64_t;

constexpr int max_dims = 64;

enum class DType {
  opaque,  // can be moved but not computed with
  int8,
  int16,
  int32,
  int64,
  uint8,  // also bool
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

// Nothing is assumed about alignment. An array with no data stands for an operand left out.
struct Array {
  char* data = nullptr;
  DType dtype = DType::opaque;
  Size itemsize = 0;
  int ndim = 0;
  Size shape[max_dims];
  Size strides[max_dims];  // in bytes

  explicit operator bool() const { return data != nullptr; }

  Size size() const {
    Size count = 1;
    for (int d = 0; d < ndim; ++d) count *= shape[d];
    return count;
  }

  bool is_contiguous() const {
    Size expected = itemsize;
    for (int d = ndim - 1; d >= 0; --d) {
      if (shape[d] > 1 && strides[d] != expected) return false;
      expected *= shape[d];
    }
    return true;
  }
};

// The Python layer words errors for users. These checks only keep a mistake there from touching
// memory outside a buffer.
inline void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

inline Size ceil_div(Size a, Size b) { return a / b + (a % b != 0); }

}  // namespace stridewise
