// The loops that combine a Batch.
#pragma once

#include "reduce/rows.h"

namespace stridewise {

// Calls body(k, table row, source row) for each entry, prefetching the rows of later ones.
template <class Body>
[[gnu::always_inline]] inline void for_each_entry(Table table, Batch batch, Size row_bytes,
                                                  Body body) {
  Lookahead ahead(row_bytes);
  auto warm = [&](const char* row) __attribute__((always_inline)) {
    row_bytes <= word_bytes ? prefetch(row) : prefetch_bytes(row, 0, ahead.bytes);
  };
  const Rows rows = batch.rows;
  if (row_bytes < cache_line && rows.known <= 0 && !batch.far_table) {
#pragma GCC unroll 2
    for (Size k = 0; k < rows.count; ++k) body(k, table.row(batch.slots[k]), rows.at(k));
    return;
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
    for_each_entry(table, batch, width * size,
                   [=](Size k, char* held, const char* row) __attribute__((always_inline)) {
                     combine_one(held, row, scales + k * scale_step);
                   });
  });
}

template <class R, class Index>
void compete_row(char* __restrict held, char* __restrict args, Size arg_step,
                 const char* __restrict row, Size width, Index entry) {
  using T = typename R::Value;
  for (Size j = 0; j < width; ++j) {
    T x = load<T>(row + j * size_of<T>), best = load<T>(held + j * size_of<T>);
    Index winner = load<Index>(args + j * arg_step);
    bool wins = (winner < 0) | R::beats(x, best);
    store(held + j * size_of<T>, wins ? x : best);
    store(args + j * arg_step, wins ? entry : winner);
  }
}

template <class R>
void compete(Table table, Table args, DType arg_type, const Batch& batch, const Size* entries) {
  Size width = batch.rows.width;
  with_index_type(arg_type, [&](auto type) {
    using Index = decltype(type);
    for_each_entry(
        table, batch, width * size_of<typename R::Value>, [&](Size k, char* held, const char* row) {
          auto with_step = [&](auto step) {
            compete_row<R>(held, args.row(batch.slots[k]), step, row, width, Index(entries[k]));
          };
          args.column_step == size_of<Index> ? with_step(Constant<size_of<Index>>{})
                                             : with_step(args.column_step);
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
