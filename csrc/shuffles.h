// Transposing a small matrix that is held in vector registers.
#pragma once

#include <type_traits>
#include <utility>

#include "bytes.h"

namespace stridewise {

template <Size Width>
using Word = std::conditional_t<
    Width == 1, std::uint8_t,
    std::conditional_t<Width == 2, std::uint16_t,
                       std::conditional_t<Width == 4, std::uint32_t, std::uint64_t>>>;

// Alternates the lanes of a and b, from lane `First` of each.
template <int First, class V, int... Lane>
inline V zip(V a, V b, std::integer_sequence<int, Lane...>) {
  constexpr int lanes = sizeof...(Lane);
#ifdef __clang__
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * lanes)...);
#else
  return __builtin_shuffle(a, b, V{(First + Lane / 2 + Lane % 2 * lanes)...});
#endif
}

// The vectors hold a matrix of `Rows` rows, row after row, and end up with it column after column.
// Each of log2(Rows) rounds zips the first half of the vectors with the second.
template <int Rows, class V, int Count>
[[gnu::always_inline]] inline void transpose_registers(V (&vectors)[Count]) {
  constexpr int lanes = sizeof(V) / sizeof(vectors[0][0]);
  constexpr auto all = std::make_integer_sequence<int, lanes>{};
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(Rows); ++round) {
    V zipped[Count];
#pragma GCC unroll 8
    for (int v = 0; v < Count / 2; ++v) {
      zipped[2 * v] = zip<0>(vectors[v], vectors[v + Count / 2], all);
      zipped[2 * v + 1] = zip<lanes / 2>(vectors[v], vectors[v + Count / 2], all);
    }
#pragma GCC unroll 16
    for (int v = 0; v < Count; ++v) vectors[v] = zipped[v];
  }
}

}  // namespace stridewise
