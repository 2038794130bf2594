// The instructions that work element by element, on operands a, b and c and a scalar s. A bool is
// 0 or 1.
#pragma once

#include "evaluate/functions.h"

namespace stridewise {

template <class T>
struct Pointwise {
  const char* name;
  std::size_t operands;
  void (*run)(T* out, const T* a, const T* b, const T* c, T s, Size count);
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
#define STRIDEWISE_POINTWISE(name, operands, ...)                                     \
  {name, operands,                                                                    \
   [](T* __restrict out, const T* as, const T* bs, const T* cs, [[maybe_unused]] T s, \
      Size count) {                                                                   \
     _Pragma("GCC unroll 4") for (Size k = 0; k < count; ++k) {                       \
       [[maybe_unused]] const T a = as[k], b = operands > 1 ? bs[k] : 0,              \
                                c = operands > 2 ? cs[k] : 0;                         \
       out[k] = __VA_ARGS__;                                                          \
     }                                                                                \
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
