// The instructions that work element by element, on operands a, b and c and a scalar s. A bool is
// 0 or 1.
#pragma once

#include <algorithm>

#include "bytes.h"
#include "evaluate/functions.h"

namespace stridewise {

// Gathered rows are prefetched this many ahead, and at most this many bytes of each.
constexpr Size rows_ahead = 16, most_row_bytes_prefetched = 8 * cache_line;

// An instruction's rows. They follow one another, unless they have numbers: then they are gathered
// rows that have been left in their table, and `rows_ahead` more numbers must be readable.
struct Operand {
  const char* data;
  Size step;
  const Size* numbers = nullptr;

  STRIDEWISE_INLINE const char* fetch(Size row, Size bytes) const {
    if (!numbers) return data + row * step;
    if (numbers[row + rows_ahead] != numbers[row + rows_ahead - 1]) {
      prefetch_bytes(data, std::uint64_t(numbers[row + rows_ahead]) * step,
                     std::min(bytes, most_row_bytes_prefetched));
    }
    return data + numbers[row] * step;
  }
};

template <class T>
STRIDEWISE_INLINE T element(const char* row, Size k) {
  return reinterpret_cast<const T*>(row)[k];
}

template <class T>
struct Pointwise {
  const char* name;
  std::size_t operands;
  void (*run)(T* out, const Operand* operands, T s, Size rows, Size width);
};

// A NaN in either wins.
template <class T>
STRIDEWISE_INLINE T larger(T a, T b) {
  return ((a > b) | (a != a)) ? a : b;
}
template <class T>
STRIDEWISE_INLINE T smaller(T a, T b) {
  return ((a < b) | (a != a)) ? a : b;
}

// An operand that the formula does not name is never read.
#define STRIDEWISE_POINTWISE(name, operands, ...)                                          \
  {name, operands,                                                                         \
   [](T* __restrict out, const Operand* in, [[maybe_unused]] T s, Size rows, Size width) { \
     for (Size row = 0; row < rows; ++row, out += width) {                                 \
       const char* from[3] = {};                                                           \
       for (int n = 0; n < operands; ++n) from[n] = in[n].fetch(row, width * size_of<T>);  \
       _Pragma("GCC unroll 4") for (Size k = 0; k < width; ++k) {                          \
         [[maybe_unused]] const T a = element<T>(from[0], k),                              \
                                  b = operands > 1 ? element<T>(from[1], k) : 0,           \
                                  c = operands > 2 ? element<T>(from[2], k) : 0;           \
         out[k] = __VA_ARGS__;                                                             \
       }                                                                                   \
     }                                                                                     \
   }}

template <class T>
inline constexpr Pointwise<T> pointwise[] = {
    STRIDEWISE_POINTWISE("add", 2, a + b),
    STRIDEWISE_POINTWISE("sub", 2, a - b),
    STRIDEWISE_POINTWISE("mul", 2, (a * b)),
    STRIDEWISE_POINTWISE("div", 2, a / b),
    STRIDEWISE_POINTWISE("shift", 1, a + s),
    STRIDEWISE_POINTWISE("scale", 1, (a * s)),
    STRIDEWISE_POINTWISE("maximum", 2, larger(a, b)),
    STRIDEWISE_POINTWISE("minimum", 2, smaller(a, b)),
    STRIDEWISE_POINTWISE("eq", 2, a == b ? 1 : 0),
    STRIDEWISE_POINTWISE("ne", 2, a != b ? 1 : 0),
    STRIDEWISE_POINTWISE("lt", 2, a < b ? 1 : 0),
    STRIDEWISE_POINTWISE("le", 2, a <= b ? 1 : 0),
    STRIDEWISE_POINTWISE("where", 3, a != 0 ? b : c),
    STRIDEWISE_POINTWISE("abs", 1, std::fabs(a)),
    STRIDEWISE_POINTWISE("sqrt", 1, std::sqrt(a)),
    STRIDEWISE_POINTWISE("pow", 1, std::pow(a, s)),
    STRIDEWISE_POINTWISE("exp", 1, functions::exp(a)),
    STRIDEWISE_POINTWISE("expm1", 1, functions::expm1(a)),
    STRIDEWISE_POINTWISE("log", 1, functions::log(a)),
    STRIDEWISE_POINTWISE("erf", 1, functions::erf(a)),
    STRIDEWISE_POINTWISE("tanh", 1, functions::tanh(a)),
    STRIDEWISE_POINTWISE("sigmoid", 1, functions::sigmoid(a)),
    STRIDEWISE_POINTWISE("softplus", 1, a > s ? a : functions::softplus(a)),
    STRIDEWISE_POINTWISE("relu", 1, a < 0 ? 0 : a),
    // These take a gradient as b, and the activation's input or result as a.
    STRIDEWISE_POINTWISE("threshold", 2, a <= s ? 0 : b),
    STRIDEWISE_POINTWISE("leaky_relu", 2, a > 0 ? b : b * s),
    STRIDEWISE_POINTWISE("sigmoid_backward", 2, (b * (1 - a) * a)),
    STRIDEWISE_POINTWISE("softplus_backward", 2, a > s ? b : b * functions::sigmoid(a)),
    // Half precision is computed in float32, and rounded after each of torch's ops.
    STRIDEWISE_POINTWISE("float16", 1, float(Float16(float(a)))),
    STRIDEWISE_POINTWISE("bfloat16", 1, float(BFloat16(float(a)))),
};

}  // namespace stridewise
