// Numbers of any dtype as sort keys: unsigned integers that are equal and ordered as the numbers
// are. Hashing, sorting and selecting are then written once for all dtypes.
#pragma once

#include <optional>

#include "numbers.h"

namespace stridewise {

using SortKey = std::uint64_t;

constexpr SortKey sign_bit = SortKey(1) << 63;
// The key of NaN, of NaT and of a missing code. Plain integers use it for their largest value.
constexpr SortKey missing_key = ~SortKey(0);

inline bool is_float(DType dtype) { return DType::float16 <= dtype && dtype <= DType::float64; }
inline bool is_signed(DType dtype) { return DType::int8 <= dtype && dtype <= DType::int64; }

// Calls body(T{}) with the C++ type of a dtype that has an order.
template <class Body>
void with_real_type(DType dtype, Body&& body) {
  with_number_type(dtype, [&](auto type) {
    if constexpr (is_complex<decltype(type)>) {
      require(false, "complex numbers have no order");
    } else {
      body(type);
    }
  });
}

// How the numbers of one array become keys.
struct KeyFormat {
  DType dtype;
  bool has_missing;
  SortKey bias;  // what is taken from an integer

  // Among signed integers, `missing` marks a missing value. It must be below every other value.
  KeyFormat(DType of, std::optional<Size> missing)
      : dtype(of),
        has_missing(missing || is_float(of)),
        bias(missing ? SortKey(*missing) + 1 : sign_bit * is_signed(of)) {
    require(!missing || is_signed(of), "only signed integers have a mark for a missing value");
  }

  bool is_missing(SortKey key) const { return has_missing & (key == missing_key); }

  template <class T>
  SortKey key_of(T value) const {
    if constexpr (std::is_integral_v<T>) {
      return SortKey(value) - bias;
    } else {
      const double number = double(Accumulator<T>(value)) + 0.0;  // which makes -0.0 equal to 0.0
      const auto bits = bit_cast<SortKey>(number);
      return number != number ? missing_key : bits ^ (-(bits >> 63) | sign_bit);
    }
  }

  double number_of(SortKey key) const {
    if (is_float(dtype)) return bit_cast<double>(key ^ (-(~key >> 63) | sign_bit));
    return is_signed(dtype) ? double(Size(key + bias)) : double(key);
  }

  // keys[k] = the key of the number at data + k * step.
  void read(const char* data, Size step, Size count, SortKey* keys) const;
};

// Every bit of the key reaches the leading bits of the hash, which are the ones to use.
inline std::uint64_t hash_of(SortKey key) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  key = (key ^ key >> 32) * golden_ratio;
  return (key ^ key >> 29) * golden_ratio;
}

// The exponent of the smallest power of two that is at least `count`, and at least 2.
inline int bits_for(Size count) { return 64 - __builtin_clzll(count > 2 ? count - 1 : 1); }

}  // namespace stridewise
