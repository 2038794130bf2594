// Combining one row into another.
#pragma once

#include <algorithm>

#include "reduce/arithmetic.h"
#include "reduce/reducers.h"

namespace stridewise {

template <class R>
constexpr bool is_sum = std::is_same_v<R, Sum<typename R::Value>>;

// Whether rows of 2 to 4 get loops of their own: points and colours, summed or assigned.
template <class R, class T = typename R::Value>
constexpr bool has_short_rows =
    (is_sum<R> && std::is_floating_point_v<T>) || (std::is_same_v<R, Assign<T>> && !is_complex<T>);

// Whether single elements get unrolled loops, one for each layout. Those take long to compile, and
// so are kept for the reductions that are common.
template <class R, class T = typename R::Value>
constexpr bool is_common =
    !is_complex<T> && !std::is_same_v<R, Prod<T>> &&
    (is_sum<R> || std::is_same_v<R, Assign<T>> || std::is_same_v<T, std::uint8_t> ||
     (std::is_signed_v<T> && size_of<T> >= 4));

template <Size N>
using Constant = std::integral_constant<Size, N>;

// A row up to this long is taken to lie in one cache line.
constexpr Size word_bytes = 8;

// How many rows ahead to prefetch, and how many bytes of each.
struct Lookahead {
  // Only the start of a long row is prefetched. The hardware follows on from there.
  static constexpr Size most_row_bytes = 512;
  // About as much as a core can have on its way from memory at once.
  static constexpr Size most_bytes = 4096, most_rows = 32;

  explicit Lookahead(Size row_bytes)
      : bytes(std::min(row_bytes, most_row_bytes)), rows(std::min(most_bytes / bytes, most_rows)) {}
  Size bytes, rows;
};

// As it goes, it prefetches the bytes that lie `lead` beyond the row's.
template <class R, bool Scaled, class Width>
[[gnu::always_inline]] inline void combine_row(char* held, const char* row, Width width,
                                               const char* scale, Size lead = 0) {
  using T = typename R::Value;
  Size at = 0, bytes = width * size_of<T>;
  T factor{};
  if constexpr (Scaled) factor = load<T>(scale);
  auto step = [&](auto zero, Size offset) {
    using V = decltype(zero);
    V x = load<V>(row + offset);
    if constexpr (Scaled && std::is_same_v<V, T>) x = times(factor, x);
    if constexpr (Scaled && !std::is_same_v<V, T>) x = factor * x;
    store(held + offset, R::apply(load<V>(held + offset), x));
  };
  if constexpr (std::is_arithmetic_v<T>) {
    if (bytes >= vector_bytes) {
      // Allocators align to 16 bytes, and a store across two cache lines costs several times more.
      // Only rows of whole vectors are all misaligned alike, which makes the branch predictable.
      Size misaligned =
          reinterpret_cast<std::uintptr_t>(held) & (bytes % vector_bytes == 0 ? 16 : 0);
      if (vector_bytes > 16 && misaligned) {
        step(Vector<T, 16>{}, 0);
        at = 16;
      }
      for (; at + 4 * vector_bytes <= bytes; at += 4 * vector_bytes) {
        if (lead) prefetch(row, at + lead), prefetch(row, at + lead + cache_line);
        for (int v = 0; v < 4; ++v) step(Vector<T>{}, at + v * vector_bytes);
      }
      if (at == bytes) return;
      for (; at + vector_bytes <= bytes; at += vector_bytes) step(Vector<T>{}, at);
    }
    if (at + 16 <= bytes) {
      step(Vector<T, 16>{}, at);
      at += 16;
    }
    if constexpr (size_of<T> < 8) {
      if (at + 8 <= bytes) {
        step(Vector<T, 8>{}, at);
        at += 8;
      }
    }
  }
  for (; at < bytes; at += size_of<T>) {
    step(T{}, at);
    if (std::is_arithmetic_v<T> && size_of<T> >= 4) break;  // at most one was left
    asm("" : "+r"(at));  // vectorising these few leftovers would only add tests
  }
}

template <class R, bool Scaled, Size N>
[[gnu::always_inline]] inline void combine_short_row(char* held, const char* row, const char* scale,
                                                     Size = 0) {
  using T = typename R::Value;
  T results[N];
  for (Size j = 0; j < N; ++j) {
    T x = load<T>(row + j * size_of<T>);
    if constexpr (Scaled) x = times(load<T>(scale), x);
    results[j] = R::apply(load<T>(held + j * size_of<T>), x);
  }
  for (Size j = 0; j < N; ++j) store(held + j * size_of<T>, results[j]);
}

// Calls body(combine, width), where combine(held, row, scale) handles one row and width is a
// constant for the shortest rows, whose loop would cost more than their arithmetic.
template <class R, class Body>
inline void with_row_combiner(Size width, bool scaled, Body&& body) {
  auto choose = [&](auto is_scaled) {
    constexpr bool Scaled = is_scaled;
    auto short_row = [&](auto n) {
      body([](auto... args) { combine_short_row<R, Scaled, decltype(n)::value>(args...); }, n);
    };
    if (width == 1) return short_row(Constant<1>{});
    if constexpr (has_short_rows<R>) {
      if (width == 2) return short_row(Constant<2>{});
      if (width == 3) return short_row(Constant<3>{});
      if (width == 4) return short_row(Constant<4>{});
    }
    auto any_row = [width](char* held, const char* row, const char* scale, Size lead = 0)
                       __attribute__((always_inline)) {
                         combine_row<R, Scaled>(held, row, width, scale, lead);
                       };
    body(any_row, width);
  };
  if constexpr (is_sum<R>) {
    if (scaled) return choose(std::true_type{});
  }
  choose(std::false_type{});
}

}  // namespace stridewise
