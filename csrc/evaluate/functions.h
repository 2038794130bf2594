// Elementary functions of floats and doubles, within a few units in the last place. They have no
// branches and call no library, so that a loop over them vectorises.
#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include "numbers.h"

#define STRIDEWISE_INLINE [[gnu::always_inline]] inline

namespace stridewise::functions {

template <class T>
using Bits = std::conditional_t<size_of<T> == 4, std::uint32_t, std::uint64_t>;
template <class T>
using Limits = std::numeric_limits<T>;
template <class T>
constexpr int fraction_bits = Limits<T>::digits - 1;
// Adding this to a small number rounds it to an integer, which the lowest bits then hold.
template <class T>
constexpr T rounder = T(3) * T(Bits<T>(1) << (fraction_bits<T> - 1));
// ln(2) in two parts. The first has so few bits that its product with any exponent is exact.
template <class T>
constexpr T ln2_high = size_of<T> == 4 ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class T>
constexpr T ln2_low = size_of<T> == 4 ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33;

// a * b + c, in one instruction where the processor has one.
template <class T>
STRIDEWISE_INLINE T multiply_add(T a, T b, T c) {
#if defined(__FMA__) || defined(__aarch64__)
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

constexpr double factorial(int n) { return n <= 1 ? 1 : n * factorial(n - 1); }

// 2^(n + Extra), for a whole number n, if that is a normal number.
template <class T, int Extra = 0>
STRIDEWISE_INLINE T power_of_two(T n) {
  constexpr T bias = Limits<T>::max_exponent - 1 + Extra;
  return bit_cast<T>(bit_cast<Bits<T>>(n + (rounder<T> + bias)) << fraction_bits<T>);
}

// 1/K! + r/(K+1)! + r^2/(K+2)! + ..., up to the term that the type can no longer show.
template <int K, class T>
STRIDEWISE_INLINE T exp_series(T r) {
  constexpr T term = T(1 / factorial(K));
  if constexpr (K == (size_of<T> == 4 ? 7 : 13)) {
    return term;
  } else {
    return multiply_add(r, exp_series<K + 1>(r), term);
  }
}

// Splits e^x into 2^n * (1 + rest), by x = n * ln(2) + r with |r| <= ln(2) / 2.
template <class T>
STRIDEWISE_INLINE T exp_parts(T x, T& n) {
  n = multiply_add(x, T(1.4426950408889634), rounder<T>) - rounder<T>;
  T r = multiply_add(n, -ln2_low<T>, multiply_add(n, -ln2_high<T>, x));
  return multiply_add(r * r, exp_series<2>(r), r);
}

// A NaN stays one.
template <class T>
STRIDEWISE_INLINE T clamped(T x, T low, T high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

template <class T>
STRIDEWISE_INLINE T exp(T x) {
  constexpr T most = size_of<T> == 4 ? 105 : 750;  // beyond which the result is 0 or infinite
  T n, rest = exp_parts(clamped(x, -most, most), n);
  // In two steps, since 2^n itself may not fit where the result does.
  T half = (n * T(0.5) + rounder<T>)-rounder<T>;
  return (1 + rest) * power_of_two(half) * power_of_two(n - half);
}

// e^x for x <= 0, which is quicker.
template <class T>
STRIDEWISE_INLINE T small_exp(T x) {
  constexpr T least = size_of<T> == 4 ? -105 : -750;
  // The power of two is too large at first, since 2^n itself may be subnormal.
  T n, rest = exp_parts(x, n), scale = power_of_two<T, 64>(n);
  return x < least ? 0 : multiply_add(rest, scale, scale) * T(0x1p-64);
}

template <class T>
STRIDEWISE_INLINE T expm1(T x) {
  constexpr T most = 50;  // beyond which one of the two terms is lost to rounding
  T n, rest = exp_parts(clamped(x, -most, most), n), scale = power_of_two(n);
  return x > most ? exp(x) : x == 0 ? x : scale * rest + (scale - 1);
}

// 1/(2K+1) + z/(2K+3) + z^2/(2K+5) + ..., up to the term for `Last`.
template <int K, int Last, class T>
STRIDEWISE_INLINE T atanh_series(T z) {
  constexpr T term = T(1.0 / (2 * K + 1));
  if constexpr (K == Last) {
    return term;
  } else {
    return multiply_add(z, atanh_series<K + 1, Last>(z), term);
  }
}

// ln(1 + f), for 1 + f between 1 / sqrt(2) and sqrt(2).
template <class T>
STRIDEWISE_INLINE T log_near_one(T f) {
  T s = f / (2 + f), z = s * s;
  return f - s * (f - 2 * z *
                          atanh_series<1, size_of<T> == 4 ? 4 : 10>(
                              z));  // 2 atanh(s), given that 2s = f - sf
}

template <class T>
STRIDEWISE_INLINE T log(T x) {
  using B = Bits<T>;
  constexpr int shift = fraction_bits<T>;
  constexpr T bias = Limits<T>::max_exponent - 1, infinity = Limits<T>::infinity();
  const bool is_subnormal = x < Limits<T>::min();
  // x = 2^n * m, with m between 1 / sqrt(2) and sqrt(2).
  const B lowest = bit_cast<B>(T(0.7071067811865476));
  B bits = bit_cast<B>(is_subnormal ? x * T(B(1) << shift) : x) + (bit_cast<B>(T(1)) - lowest);
  T n = bit_cast<T>(bit_cast<B>(rounder<T>) + (bits >> shift)) - (rounder<T> + bias);
  n = is_subnormal ? n - shift : n;
  T m = bit_cast<T>((bits & ((B(1) << shift) - 1)) + lowest);
  T result = n * ln2_high<T> + (log_near_one(m - 1) + n * ln2_low<T>);
  result = x < infinity ? result : x;
  return x > 0 ? result : x == 0 ? -infinity : Limits<T>::quiet_NaN();
}

// ln(1 + e^x), as max(x, 0) + ln(1 + e^-|x|).
template <class T>
STRIDEWISE_INLINE T softplus(T x) {
  T small = small_exp(-std::fabs(x));
  T s = small / (2 + small);  // up to 1/3, and ln(1 + small) = 2 atanh(s)
  return multiply_add(2 * s, atanh_series<0, size_of<T> == 4 ? 6 : 15>(s * s), x > 0 ? x : T(0));
}

template <class T>
STRIDEWISE_INLINE T sigmoid(T x) {
  T small = small_exp(-std::fabs(x));
  return (x > 0 ? 1 : small) / (1 + small);
}

template <class T>
STRIDEWISE_INLINE T tanh(T x) {
  T n, rest = exp_parts(clamped(-2 * std::fabs(x), T(-50), T(0)), n), scale = power_of_two(n);
  T less_one = scale * rest + (scale - 1);
  return std::copysign(less_one / (less_one + 2), x);
}

// Formula 7.1.26 of Abramowitz and Stegun, whose error is under 1.5e-7. That is too coarse for
// doubles, which are left to the C library.
STRIDEWISE_INLINE float erf(float x) {
  float t = 1 / (1 + 0.3275911f * std::fabs(x));
  float sum = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
  sum = t * (0.254829592f + t * (-0.284496736f + t * sum));
  return std::copysign(1 - sum * small_exp(-x * x), x);
}
inline double erf(double x) { return std::erf(x); }

}  // namespace stridewise::functions
