// The loops that move values between a reduction's elements and its accumulators.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "reduce/rows.h"

namespace stridewise {

// `Lanes` numbers: a vector, or for one lane the number itself.
template <class T, Size Lanes>
struct PackOf {
  using type = Vector<T, Lanes * size_of<T>>;
};
template <class T>
struct PackOf<T, 1> {
  using type = T;
};
template <class T, Size Lanes>
using Pack = typename PackOf<T, Lanes>::type;

// Loads neighbouring elements as accumulators.
template <class T, class Acc, Size Lanes>
[[gnu::always_inline]] inline Pack<Acc, Lanes> load_widened(const char* from) {
  using Wide = Pack<Acc, Lanes>;
#ifdef __AVX2__
  if constexpr (std::is_same_v<T, Float16> && Lanes == 8) {
    return _mm256_cvtph_ps(load<__m128i>(from));
  } else if constexpr (std::is_same_v<T, Float16> && Lanes == 1) {
    return _cvtsh_ss(load<std::uint16_t>(from));
  } else if constexpr (std::is_same_v<T, BFloat16> && Lanes == 8) {
    return Wide(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load<__m128i>(from)), 16));
  }
#endif
  if constexpr (std::is_same_v<T, Acc>) {
    return load<Wide>(from);
  } else {
    Acc lanes[Lanes];
    for (Size j = 0; j < Lanes; ++j) lanes[j] = Acc(load<T>(from + j * size_of<T>));
    return load<Wide>(lanes);
  }
}

// Rounds an accumulator to an element, in one instruction where the processor has one.
template <class T, class Acc>
[[gnu::always_inline]] inline T rounded(Acc value) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<T, Float16>) return bit_cast<T>(_cvtss_sh(value, 0));
#endif
  return T(value);
}

// to[j] = function(from[j]), with a loop of its own for packed rows, which vectorises.
template <class To, class From, class Function>
inline void convert_row(char* to, Size to_step, const char* from, Size from_step, Size width,
                        Function function) {
  auto loop = [&](auto out_step, auto in_step) {
    for (Size j = 0; j < width; ++j) {
      store(to + j * out_step, To(function(load<From>(from + j * in_step))));
    }
  };
  if (width > 1 && to_step == size_of<To> && from_step == size_of<From>) {
    return loop(Constant<size_of<To>>{}, Constant<size_of<From>>{});
  }
  loop(to_step, from_step);
}

constexpr auto unchanged = [](auto x) { return x; };

template <class T, class Acc>
inline void widen_row(char* to, const char* from, Size from_step, Size width) {
  if constexpr (is_half<T>) {
    constexpr Size lanes = vector_bytes / size_of<Acc>;
    Size j = 0;
    for (; from_step == size_of<T> && j + lanes <= width; j += lanes) {
      store(to + j * size_of<Acc>, load_widened<T, Acc, lanes>(from + j * size_of<T>));
    }
    for (; j < width; ++j) {
      store(to + j * size_of<Acc>, load_widened<T, Acc, 1>(from + j * from_step));
    }
  } else {
    convert_row<Acc, T>(to, size_of<Acc>, from, from_step, width, unchanged);
  }
}

template <class T, class Acc>
void widen(char* packed, const Rows& given, Size column_step) {
  const Rows rows = given;
  if (rows.width == 1) {  // the loop is so short that the processor runs far ahead by itself
    for (Size k = 0; k < rows.count; ++k) {
      store(packed + k * size_of<Acc>, load_widened<T, Acc, 1>(rows.at(k)));
    }
    return;
  }
  Lookahead ahead(rows.width * size_of<T>);
  for (Size k = 0; k < rows.count; ++k, packed += rows.width * size_of<Acc>) {
    if (k + ahead.rows < rows.known) prefetch_bytes(rows.at(k + ahead.rows), 0, ahead.bytes);
    widen_row<T, Acc>(packed, rows.at(k), column_step, rows.width);
  }
}

#ifdef __AVX2__
template <class T>
[[gnu::always_inline]] inline __m128i eight_rounded(__m256 values) {
  if constexpr (std::is_same_v<T, Float16>) return _mm256_cvtps_ph(values, 0);
  const auto wide = Vector<std::uint32_t>(values);
  const auto bits =
      __m256i((values != values ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
}
#endif

// An element with no entry must keep its bits, but a NaN would lose its payload on the way back.
template <class T>
void narrow(char* __restrict elements, const char* __restrict accumulators, Size count) {
  const std::uint16_t infinity = T(std::numeric_limits<float>::infinity()).bits;
  Size k = 0;
#ifdef __AVX2__
  for (; k + 8 <= count; k += 8) {
    using Bits = Vector<std::int16_t, 16>;
    Bits before = load<Bits>(elements + k * size_of<T>);
    Bits after = Bits(eight_rounded<T>(load<__m256>(accumulators + k * size_of<float>)));
    const std::int16_t most = infinity;
    Bits still_nan = ((before & 0x7fff) > most) & ((after & 0x7fff) > most);
    store(elements + k * size_of<T>, still_nan ? before : after);
  }
#endif
  for (; k < count; ++k) {
    auto before = load<std::uint16_t>(elements + k * size_of<T>);
    float value = load<float>(accumulators + k * size_of<float>);
    bool still_nan = ((before & 0x7fff) > infinity) & (value != value);
    store(elements + k * size_of<T>, still_nan ? before : T(value).bits);
  }
}

template <class T, class Acc, class R>
void begin(Table table, Table target, const Size* slots, Size count, Size width, bool self) {
  if (self && width == 1) {
    for (Size k = 0; k < count; ++k) {
      store(table.row(slots[k]), load_widened<T, Acc, 1>(target.row(slots[k])));
    }
    return;
  }
  for (Size k = 0; k < count; ++k) {
    char* held = table.row(slots[k]);
    if (self) {
      widen_row<T, Acc>(held, target.row(slots[k]), target.column_step, width);
    } else if constexpr (!std::is_same_v<R, Assign<Acc>>) {
      store(held, R::identity());  // outside the loop, which for zeros would become a memset call
      for (Size j = 1; j < width; ++j) store(held + j * size_of<Acc>, R::identity());
    }
  }
}

template <class T, class Acc>
void finish(Table table, Table target, const Size* slots, Size count, Size width,
            const Size* divisors) {
  auto write_rows = [&](auto function_for) {
    for (Size k = 0; width == 1 && k < count; ++k) {
      const Size slot = slots[k];
      store(target.row(slot), rounded<T>(function_for(slot)(load<Acc>(table.row(slot)))));
    }
    for (Size k = 0; width > 1 && k < count; ++k) {
      convert_row<T, Acc>(target.row(slots[k]), target.column_step, table.row(slots[k]),
                          size_of<Acc>, width, function_for(slots[k]));
    }
  };
  if (!divisors) return write_rows([](Size) { return unchanged; });
  write_rows([divisors](Size slot) {
    return [divisor = divisors[slot]](Acc sum) { return mean_of(sum, divisor); };
  });
}

}  // namespace stridewise
