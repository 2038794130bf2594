// How two values combine. Each `apply` works on a number or on a vector of them.
#pragma once

#include <limits>

#include "numbers.h"

namespace stridewise {

// Integer sums and products wrap, which C++ promises only for unsigned types. The bits are the
// same.
template <class T>
using Wrapping =
    typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::decay<T>>::type;

template <class V>
inline V times(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return V(1u * a * b);  // or two uint16 would multiply as int, and overflow
  } else {
    return a * b;
  }
}

template <class T>
struct Assign {
  using Value = T;
  template <class V>
  static V apply(V, V x) {
    return x;
  }
};

template <class T>
struct Sum {
  using Value = T;
  static T identity() { return T(0); }
  template <class V>
  static V apply(V held, V x) {
    return held + x;
  }
};

template <class T>
struct Prod {
  using Value = T;
  static T identity() { return T(1); }
  template <class V>
  static V apply(V held, V x) {
    return times(held, x);
  }
};

// GCC keeps a float that came through memcpy in an integer register, where max takes four
// instructions rather than one.
template <class T>
inline T in_float_register(T value) {
#ifdef __x86_64__
  asm("" : "+x"(value));
#endif
  return value;
}

// NaN beats every number, and of two equals the one held stays.
template <class T, bool Largest>
struct Extreme {
  using Value = T;
  static T identity() {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity) return Largest ? -Limits::infinity() : Limits::infinity();
    return Largest ? Limits::lowest() : Limits::max();
  }
  template <class V>
  static V apply(V held, V x) {
    if constexpr (std::is_floating_point_v<V>) {
      x = in_float_register(x);
      held = in_float_register(held);
      // A branch on NaN alone is predictable. Left to itself, GCC would branch on the order too.
      if (__builtin_expect(x != x, 0)) {
        asm volatile("");
        return x;
      }
      return Largest ? (x > held ? x : held) : (x < held ? x : held);
    }
    V better = Largest ? (x > held ? x : held) : (x < held ? x : held);
    return x != x ? x : better;
  }
  static bool beats(T x, T held) {
    return (Largest ? x > held : x < held) | ((x != x) & (held == held));
  }
};

template <class T>
inline T mean_of(T sum, Size count) {
  if constexpr (is_complex<T>) {
    return T(mean_of(sum.real, count), mean_of(sum.imag, count));
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return sum / count - (sum % count < 0);
  } else {
    return sum / T(count);
  }
}

}  // namespace stridewise
