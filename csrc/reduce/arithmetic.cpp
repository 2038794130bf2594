#include "reduce/arithmetic.h"

#include <algorithm>

#include "reduce/reducers.h"

namespace stridewise {
namespace {

template <class R>
constexpr bool is_sum = std::is_same_v<R, Sum<typename R::Value>>;

template <Size N>
using Constant = std::integral_constant<Size, N>;

// Only the start of a long row is prefetched. The hardware follows on from there.
struct Lookahead {
  explicit Lookahead(Size row_bytes)
      : bytes(std::min<Size>(row_bytes, 512)), rows(std::min<Size>(4096 / bytes, 32)) {}
  Size bytes, rows;
};

template <class R, bool Scaled, class Width>
[[gnu::always_inline]] inline void combine_row(char* held, const char* row, Width width,
                                               const char* scale) {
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
    for (; at + 4 * vector_bytes <= bytes; at += 4 * vector_bytes) {
      for (int v = 0; v < 4; ++v) step(Vector<T>{}, at + v * vector_bytes);
    }
    if (at == bytes) return;
    for (; at + vector_bytes <= bytes; at += vector_bytes) step(Vector<T>{}, at);
    if (at + 16 <= bytes) step(Vector<T, 16>{}, at), at += 16;
  }
  for (; at < bytes; at += size_of<T>) {
    step(T{}, at);
    asm("" : "+r"(at));  // vectorising these few leftovers would only add tests
  }
}

template <class R, bool Scaled, Size N>
[[gnu::always_inline]] inline void combine_short_row(char* held, const char* row,
                                                     const char* scale) {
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
    if constexpr (is_sum<R> && std::is_floating_point_v<typename R::Value>) {
      if (width == 2) return short_row(Constant<2>{});
      if (width == 3) return short_row(Constant<3>{});
      if (width == 4) return short_row(Constant<4>{});
    }
    auto any_row =
        [width](char* held, const char* row, const char* scale)
            __attribute__((always_inline)) { combine_row<R, Scaled>(held, row, width, scale); };
    body(any_row, width);
  };
  if constexpr (is_sum<R>) {
    if (scaled) return choose(std::true_type{});
  }
  choose(std::false_type{});
}

// Calls body(k, table row) for each entry, prefetching the rows of later ones.
template <class Body>
[[gnu::always_inline]] inline void for_each_entry(Table table, Batch batch, Size row_bytes,
                                                  Body body) {
  Lookahead ahead(row_bytes);
  auto warm = [&](const char* row) __attribute__((always_inline)) {
    row_bytes <= 8 ? prefetch(row) : prefetch_bytes(row, 0, ahead.bytes);
  };
  for (Size k = 0; k < std::min(ahead.rows, batch.rows.known); ++k) warm(batch.rows.at[k]);
  for (Size k = 0; k < batch.rows.count; ++k) {
    if (k + ahead.rows < batch.rows.known) warm(batch.rows.at[k + ahead.rows]);
    if (batch.far_table && k + ahead.rows < batch.rows.count) {
      warm(table.row(batch.slots[k + ahead.rows]));
    }
    body(k, table.row(batch.slots[k]));
  }
}

template <class R>
void combine(Table table, const Batch& batch) {
  constexpr Size size = size_of<typename R::Value>;
  const char* const* rows = batch.rows.at;
  const char* scales = batch.scales;
  if constexpr (is_sum<R>) {
    if (Size heads = batch.heads, span = batch.rows.width / heads; scales && heads > 1) {
      return for_each_entry(table, batch, heads * span * size, [=](Size k, char* held) {
        for (Size h = 0, at = 0; h < heads; ++h, at += span * size) {
          combine_row<R, true>(held + at, rows[k] + at, span, scales + (k * heads + h) * size);
        }
      });
    }
  }
  Size scale_step = scales ? size : 0;
  with_row_combiner<R>(batch.rows.width, scales, [&](auto combine_one, auto width) {
    for_each_entry(table, batch, width * size,
                   [=](Size k, char* held) __attribute__((always_inline)) {
                     combine_one(held, rows[k], scales + k * scale_step);
                   });
  });
}

template <class R>
void stream(Table table, const Stream& entries) {
  constexpr Size size = size_of<typename R::Value>;
  with_index_type(entries.index.dtype, [&](auto type) {
    using Index = decltype(type);
    with_row_combiner<R>(entries.width, entries.scale, [&](auto combine_one, auto width) {
      const Stream s = entries;
      char* base = table.data;
      Size k = 0, row_bytes = width * size, slot_step = table.slot_step;
      if constexpr (std::is_class_v<decltype(width)>) {
        // With everything packed, every step is a constant.
        if (s.index.step == size_of<Index> && s.source_step == row_bytes &&
            slot_step == row_bytes && s.shift == 0) {
          for (; k + 8 <= s.count; k += 8) {
            const char *index = s.index.data + k * size_of<Index>, *row = s.source + k * row_bytes;
            prefetch(index, 2048);
            for (Size line = 0; line < 8 * row_bytes; line += cache_line)
              prefetch(row, 2048 + line);
#pragma GCC unroll 8
            for (Size j = 0; j < 8; ++j) {
              Size slot = checked<Index>(index + j * size_of<Index>, s.index.limit);
              combine_one(base + slot * row_bytes, row + j * row_bytes, s.scale);
            }
          }
        }
      }
      for (; k < s.count; ++k) {
        Size slot = checked<Index>(s.index.data + k * s.index.step, s.index.limit);
        combine_one(base + k * s.shift + slot * slot_step, s.source + k * s.source_step, s.scale);
      }
    });
  });
}

template <class R>
void compete_row(char* __restrict held, char* __restrict args, Size arg_step,
                 const char* __restrict row, Size width, Size entry) {
  using T = typename R::Value;
  for (Size j = 0; j < width; ++j) {
    T x = load<T>(row + j * size_of<T>), best = load<T>(held + j * size_of<T>);
    Size winner = load<Size>(args + j * arg_step);
    bool wins = (winner < 0) | R::beats(x, best);
    store(held + j * size_of<T>, wins ? x : best);
    store(args + j * arg_step, wins ? entry : winner);
  }
}

template <class R>
void compete(Table table, Table args, const Batch& batch, const Size* entries) {
  Size width = batch.rows.width;
  for_each_entry(table, batch, width * size_of<typename R::Value>, [&](Size k, char* held) {
    auto with_step = [&](auto step) {
      compete_row<R>(held, args.row(batch.slots[k]), step, batch.rows.at[k], width, entries[k]);
    };
    args.column_step == size_of<Size> ? with_step(Constant<8>{}) : with_step(args.column_step);
  });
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
void widen(char* packed, const Rows& given, Size column_step) {
  const Rows rows = given;
  Lookahead ahead(rows.width * size_of<T>);
  for (Size k = 0; k < rows.count; ++k, packed += rows.width * size_of<Acc>) {
    if (k + ahead.rows < rows.known) prefetch_bytes(rows.at[k + ahead.rows], 0, ahead.bytes);
    convert_row<Acc, T>(packed, size_of<Acc>, rows.at[k], column_step, rows.width, unchanged);
  }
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

template <class T, class Acc, class R>
void begin(Table table, Table target, const Size* slots, Size count, Size width, bool self) {
  for (Size k = 0; k < count; ++k) {
    char* held = table.row(slots[k]);
    if (self) {
      convert_row<Acc, T>(held, size_of<Acc>, target.row(slots[k]), target.column_step, width,
                          unchanged);
    } else if constexpr (!std::is_same_v<R, Assign<Acc>>) {
      for (Size j = 0; j < width; ++j) store(held + j * size_of<Acc>, R::identity());
    }
  }
}

template <class T, class Acc>
void finish(Table table, Table target, const Size* slots, Size count, Size width,
            const Size* divisors) {
  for (Size k = 0; k < count; ++k) {
    auto write = [&](auto function) {
      convert_row<T, Acc>(target.row(slots[k]), target.column_step, table.row(slots[k]),
                          size_of<Acc>, width, function);
    };
    if (!divisors) {
      write(unchanged);
    } else {
      write([divisor = divisors[slots[k]]](Acc sum) { return mean_of(sum, divisor); });
    }
  }
}

template <class T, class Acc, class R>
Arithmetic table_of() {
  return {
      size_of<Acc>,  !std::is_same_v<T, Acc>, is_sum<R>,        combine<R>,    stream<R>, nullptr,
      widen<T, Acc>, multiply<Wrapping<Acc>>, begin<T, Acc, R>, finish<T, Acc>};
}

template <class T>
Arithmetic assigning() {
  return table_of<T, T, Assign<T>>();
}

template <class T, bool Largest>
Arithmetic extreme() {
  using Acc = Accumulator<T>;
  if constexpr (is_complex<T>) {
    throw std::invalid_argument("complex numbers have no order");
  } else {
    Arithmetic arithmetic = table_of<T, Acc, Extreme<Acc, Largest>>();
    arithmetic.compete = compete<Extreme<Acc, Largest>>;
    return arithmetic;
  }
}

}  // namespace

Arithmetic arithmetic_for(DType dtype, Size itemsize, Reducer reducer) {
  if (reducer == Reducer::assign) {
    if (itemsize == 1) return assigning<std::uint8_t>();
    if (itemsize == 2) return assigning<std::uint16_t>();
    if (itemsize == 4) return assigning<std::uint32_t>();
    if (itemsize == 8) return assigning<std::uint64_t>();
    return assigning<Complex<double>>();
  }
  return with_number_type(dtype, [&](auto zero) {
    using T = decltype(zero);
    using Acc = Wrapping<Accumulator<T>>;
    if (reducer == Reducer::max) return extreme<T, true>();
    if (reducer == Reducer::min) return extreme<T, false>();
    if (reducer == Reducer::prod) return table_of<Wrapping<T>, Acc, Prod<Acc>>();
    if constexpr (std::is_integral_v<T>) {
      using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
      if (reducer == Reducer::mean) return table_of<T, Wide, Sum<std::uint64_t>>();
    }
    return table_of<Wrapping<T>, Acc, Sum<Acc>>();
  });
}

}  // namespace stridewise
