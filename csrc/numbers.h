// The element types that C++ lacks, and the type that each element type accumulates in.
#pragma once

#include <type_traits>

#include "bytes.h"

namespace stridewise {

template <class To, class From>
inline To bit_cast(From value) {
  return load<To>(&value);
}

// The conversions are free of branches so that loops over them vectorise. All round to nearest
// even.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    auto wide = bit_cast<std::uint32_t>(value);
    std::uint32_t rounded = wide + 0x7fff + (wide >> 16 & 1);
    bits = std::uint16_t((value != value ? wide | 0x400000 : rounded) >> 16);
  }
  explicit operator float() const { return bit_cast<float>(std::uint32_t(bits) << 16); }
};

struct Float16 {
  static constexpr std::uint32_t rebias = (127 - 15) << 23;
  std::uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    auto wide = bit_cast<std::uint32_t>(value);
    std::uint32_t magnitude = wide & 0x7fffffff;
    float size = bit_cast<float>(magnitude);
    std::uint32_t normal = (magnitude - rebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // Floats in [0.5, 1) are spaced as subnormal halves are, so adding 0.5 does the rounding.
    std::uint32_t subnormal = bit_cast<std::uint32_t>(size + 0.5f) - bit_cast<std::uint32_t>(0.5f);
    std::uint32_t narrow = size < 0x1p-14f ? subnormal : normal;
    narrow = size >= 0x1p16f ? 0x7c00 : narrow;
    narrow = size != size ? 0x7e00 : narrow;
    bits = std::uint16_t(narrow | (wide >> 16 & 0x8000));
  }
  explicit operator float() const {
    std::int32_t magnitude = bits & 0x7fff;
    std::uint32_t wide = (std::uint32_t(magnitude) << 13) + rebias;
    wide += magnitude >= 0x7c00 ? rebias : 0;
    auto subnormal = bit_cast<std::uint32_t>(float(magnitude) * 0x1p-24f);
    return bit_cast<float>((magnitude < 0x400 ? subnormal : wide) | (bits & 0x8000u) << 16);
  }
};

// std::complex multiplies through a library call that repairs infinities; the frameworks do not.
template <class T>
struct Complex {
  T real, imag;

  Complex() = default;
  explicit Complex(T re, T im = 0) : real(re), imag(im) {}
  Complex operator+(Complex z) const { return Complex(real + z.real, imag + z.imag); }
  Complex operator*(Complex z) const {
    return Complex(real * z.real - imag * z.imag, real * z.imag + imag * z.real);
  }
};

template <class T>
constexpr bool is_complex = false;
template <class T>
constexpr bool is_complex<Complex<T>> = true;

template <class T>
constexpr bool is_half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
using Accumulator = std::conditional_t<is_half<T>, float, T>;

// Calls body(T{}) with the C++ type of a dtype.
template <class Body>
auto with_number_type(DType dtype, Body&& body) {
  // clang-format off
  switch (dtype) {
    case DType::int8: return body(std::int8_t{});
    case DType::int16: return body(std::int16_t{});
    case DType::int32: return body(std::int32_t{});
    case DType::int64: return body(std::int64_t{});
    case DType::uint8: return body(std::uint8_t{});
    case DType::uint16: return body(std::uint16_t{});
    case DType::uint32: return body(std::uint32_t{});
    case DType::uint64: return body(std::uint64_t{});
    case DType::float16: return body(Float16{});
    case DType::bfloat16: return body(BFloat16{});
    case DType::float32: return body(float{});
    case DType::float64: return body(double{});
    case DType::complex64: return body(Complex<float>{});
    case DType::complex128: return body(Complex<double>{});
    default: throw std::invalid_argument("this dtype has no arithmetic");
  }
  // clang-format on
}

}  // namespace stridewise
