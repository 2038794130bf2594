#include "reduce/arithmetic.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

#include "reduce/rows.h"
#include "reduce/runs.h"

namespace stridewise {
namespace {

// A row up to this long is taken to lie in one cache line.
constexpr Size word_bytes = 8;

// A packed index and source are prefetched this many bytes ahead.
constexpr Size stream_lead = 2048;

// Below this, so many rows share a cache line that a prefetch for each costs more than it saves.
constexpr Size least_row_bytes_to_prefetch = 16;

// Calls body(k, table row) for each entry, prefetching the rows of later ones.
template <class Body>
[[gnu::always_inline]] inline void for_each_entry(Table table, Batch batch, Size row_bytes,
                                                  Body body) {
  Lookahead ahead(row_bytes);
  auto warm = [&](const char* row) __attribute__((always_inline)) {
    row_bytes <= word_bytes ? prefetch(row) : prefetch_bytes(row, 0, ahead.bytes);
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
  if constexpr (std::is_floating_point_v<typename R::Value>) {
    if (batch.sorted && try_combine_runs<R>(table, batch)) return;
  }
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
      auto apply = [&](Size at, auto index_step, auto source_step, auto slot_step,
                       auto shift) __attribute__((always_inline)) {
        Size slot = checked<Index>(s.index.data + at * index_step, s.index.limit);
        combine_one(base + at * shift + slot * slot_step, s.source + at * source_step, s.scale);
      };
      Lookahead ahead(row_bytes);
      auto warm_slot = [&](Size at) __attribute__((always_inline)) {
        std::uint64_t slot = load<Index>(s.index.data + at * s.index.step);
        row_bytes <= word_bytes ? prefetch(base, slot * slot_step)
                                : prefetch_bytes(base, slot * slot_step, ahead.bytes);
      };
      Size foreseen = s.far_table ? s.count - ahead.rows : 0;
      if constexpr (std::is_class_v<decltype(width)>) {
        // With everything packed, every step is a constant.
        if (s.index.step == size_of<Index> && s.source_step == row_bytes &&
            slot_step == row_bytes && s.shift == 0) {
          auto by_eights = [&](Size end, auto before) __attribute__((always_inline)) {
            for (; k + 8 <= end; k += 8) {
              prefetch(s.index.data, k * size_of<Index> + stream_lead);
              for (Size line = 0; line < 8 * row_bytes; line += cache_line) {
                prefetch(s.source, k * row_bytes + stream_lead + line);
              }
#pragma GCC unroll 8
              for (Size j = 0; j < 8; ++j) {
                before(k + j + ahead.rows);
                apply(k + j, size_of<Index>, row_bytes, row_bytes, 0);
              }
            }
          };
          by_eights(foreseen, warm_slot);
          by_eights(s.count, [](Size) {});
        }
      }
      for (; k < s.count; ++k) {
        for (Size line = 0; row_bytes >= least_row_bytes_to_prefetch && line < ahead.bytes;
             line += cache_line) {
          prefetch(s.source, (k + 2 * ahead.rows) * s.source_step + line);
        }
        if (k < foreseen) warm_slot(k + ahead.rows);
        apply(k, s.index.step, s.source_step, slot_step, s.shift);
      }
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
    for_each_entry(table, batch, width * size_of<typename R::Value>, [&](Size k, char* held) {
      auto with_step = [&](auto step) {
        compete_row<R>(held, args.row(batch.slots[k]), step, batch.rows.at[k], width,
                       Index(entries[k]));
      };
      args.column_step == size_of<Index> ? with_step(Constant<size_of<Index>>{})
                                         : with_step(args.column_step);
    });
  });
}

// to[j] = function(from[j]), with a loop of its own for packed rows, which vectorises.
template <class To, class From, class Function>
inline void convert_row(char* to, Size to_step, const char* from, Size from_step, Size width,
                        Function function) {
  Size done = 0;
  auto loop = [&](auto out_step, auto in_step) {
    for (Size j = done; j < width; ++j) {
      store(to + j * out_step, To(function(load<From>(from + j * in_step))));
    }
  };
  if (width > 1 && to_step == size_of<To> && from_step == size_of<From>) {
#ifdef __F16C__
    for (; std::is_same_v<From, Float16> && done + 8 <= width; done += 8) {
      store(to + done * 4, _mm256_cvtph_ps(load<__m128i>(from + done * 2)));
    }
#endif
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

Arithmetic assigning(Size itemsize) {
  auto as = [](auto zero) {
    using T = decltype(zero);
    return table_of<T, T, Assign<T>>();
  };
  if (itemsize == 1) return as(std::uint8_t{});
  if (itemsize == 2) return as(std::uint16_t{});
  if (itemsize == 4) return as(std::uint32_t{});
  if (itemsize == 8) return as(std::uint64_t{});
  require(itemsize == 16, "reduce: no word has this size");
  return as(Complex<double>{});
}

template <class T, template <class> class R>
Arithmetic wrapping() {
  using Acc = Wrapping<Accumulator<T>>;
  return table_of<Wrapping<T>, Acc, R<Acc>>();
}

// An integer mean sums in 64 bits.
template <class T>
Arithmetic averaging() {
  if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    return table_of<T, Wide, Sum<std::uint64_t>>();
  } else {
    return wrapping<T, Sum>();
  }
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
  switch (reducer) {
    case Reducer::assign:
      return assigning(itemsize);
    case Reducer::sum:
      return with_number_type(dtype, [](auto zero) { return wrapping<decltype(zero), Sum>(); });
    case Reducer::prod:
      return with_number_type(dtype, [](auto zero) { return wrapping<decltype(zero), Prod>(); });
    case Reducer::mean:
      return with_number_type(dtype, [](auto zero) { return averaging<decltype(zero)>(); });
    case Reducer::max:
      return with_number_type(dtype, [](auto zero) { return extreme<decltype(zero), true>(); });
    case Reducer::min:
      return with_number_type(dtype, [](auto zero) { return extreme<decltype(zero), false>(); });
  }
  throw std::invalid_argument("reduce: unknown reducer");
}

}  // namespace stridewise
