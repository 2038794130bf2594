// The loops that combine a Batch.
#pragma once

#include "reduce/rows.h"

namespace stridewise {

// Calls body(k, table row, source row) for each entry, prefetching the rows of later ones.
template <class Bytes, class Body>
[[gnu::always_inline]] inline void for_each_entry(Table table, Batch batch, Bytes row_bytes,
                                                  Body body) {
  Lookahead ahead(row_bytes);
  auto warm = [&](const char* row) __attribute__((always_inline)) {
    row_bytes <= word_bytes ? prefetch(row) : prefetch_bytes(row, 0, ahead.bytes);
  };
  const Rows rows = batch.rows;
  if constexpr (std::is_class_v<Bytes>) {  // a constant, and so a short row
    if (rows.known <= 0 && !batch.far_table) {
#pragma GCC unroll 2
      for (Size k = 0; k < rows.count; ++k) body(k, table.row(batch.slots[k]), rows.at(k));
      return;
    }
  }
  for (Size k = 0; k < std::min(ahead.rows, rows.known); ++k) warm(rows.at(k));
  for (Size k = 0; k < rows.count; ++k) {
    if (k + ahead.rows < rows.known) warm(rows.at(k + ahead.rows));
    if (batch.far_table && k + ahead.rows < rows.count) {
      warm(table.row(batch.slots[k + ahead.rows]));
    }
    body(k, table.row(batch.slots[k]), rows.at(k));
  }
}

template <class R>
Size bytes_of_row(Size width) {
  return width * size_of<typename R::Value>;
}
template <class R, Size Width>
Constant<Width * size_of<typename R::Value>> bytes_of_row(Constant<Width>) {
  return {};
}

template <class R>
void combine(Table table, const Batch& batch) {
  constexpr Size size = size_of<typename R::Value>;
  const char* scales = batch.scales;
  if constexpr (is_sum<R>) {
    if (Size heads = batch.heads, span = batch.rows.width / heads; scales && heads > 1) {
      return for_each_entry(
          table, batch, heads * span * size, [=](Size k, char* held, const char* row) {
            for (Size h = 0, at = 0; h < heads; ++h, at += span * size) {
              combine_row<R, true>(held + at, row + at, span, scales + (k * heads + h) * size);
            }
          });
    }
  }
  Size scale_step = scales ? size : 0;
  with_row_combiner<R>(batch.rows.width, scales, [&](auto combine_one, auto width) {
    for_each_entry(table, batch, bytes_of_row<R>(width),
                   [=](Size k, char* held, const char* row) __attribute__((always_inline)) {
                     combine_one(held, row, scales + k * scale_step);
                   });
  });
}

template <class R, class Index>
[[gnu::always_inline]] inline void compete_element(char* held, char* arg, const char* element,
                                                   Index entry) {
  using T = typename R::Value;
  T x = load<T>(element), best = load<T>(held);
  Index winner = load<Index>(arg);
  bool wins = (winner < 0) | R::beats(x, best);
  store(held, wins ? x : best);
  store(arg, wins ? entry : winner);
}

template <class R, class Index>
[[gnu::noinline]] void compete_row(char* __restrict held, char* __restrict args, Size arg_step,
                                   const char* __restrict row, Size width, Index entry) {
  constexpr Size size = size_of<typename R::Value>;
  auto loop = [&](auto step) __attribute__((always_inline)) {
    for (Size j = 0; j < width; ++j)
      compete_element<R>(held + j * size, args + j * step, row + j * size, entry);
  };
  if constexpr (is_common<R>) {
    if (arg_step == size_of<Index>) return loop(Constant<size_of<Index>>{});
  }
  loop(arg_step);
}

template <class R>
void compete(Table table, Table args, DType arg_type, const Batch& batch, const Size* entries) {
  Size width = batch.rows.width;
  with_index_type(arg_type, [&](auto type) {
    using Index = decltype(type);
    for_each_entry(table, batch, width * size_of<typename R::Value>,
                   [&](Size k, char* held, const char* row) {
                     char* arg = args.row(batch.slots[k]);
                     if (is_common<R> && width == 1)
                       return compete_element<R>(held, arg, row, Index(entries[k]));
                     compete_row<R>(held, arg, args.column_step, row, width, Index(entries[k]));
                   });
  });
}

template <class T>
void multiply(char* __restrict terms, const char* __restrict factors, Size count, Size span) {
  auto loop = [&](auto length) {
    for (Size k = 0; k < count; ++k) {
      T factor = load<T>(factors + k * size_of<T>);
      for (Size j = 0; j < length; ++j) {
        char* term = terms + (k * length + j) * size_of<T>;
        store(term, times(factor, load<T>(term)));
      }
    }
  };
  span == 1 ? loop(Constant<1>{}) : loop(span);
}

}  // namespace stridewise
