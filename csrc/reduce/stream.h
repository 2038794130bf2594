// The loops that read entries straight from the operands, and check each index value as they go.
#pragma once

#include <cstdlib>
#include <cstring>

#include "index_words.h"
#include "interrupt.h"
#include "reduce/rows.h"

namespace stridewise {

// Below this, so many rows share a cache line that a prefetch for each costs more than it saves.
constexpr Size least_row_bytes_to_prefetch = 16;

// If a grid's inner loops lie apart in memory, each prefetches for the one this many ahead.
constexpr Size grid_loops_ahead = 4;

// A dummy row for ignored entries to combine into. For a short row, that costs less than a branch.
struct Sink {
  static constexpr Size bytes = 3 * cache_line;
  alignas(cache_line) char row[bytes]{};
};

// Combines short rows of a packed table by a packed index, so that every step is a constant. It
// leaves the last few entries, and returns how many it took.
//
// With an ignored value, every entry that names no slot goes to the sink, and the index is checked
// apart. If the ignored value does name a slot, its entries go there, and the row is then put back.
template <class R, bool Scaled, Size Width, Size SourceStep, class L>
Size stream_packed(L locator, char* table, const Stream& given) {
  constexpr Size row_bytes = Width * size_of<typename R::Value>;
  const Stream s = given;
  using Index = typename L::Index;
  const std::uint64_t limit = s.index.limit;
  const auto start = reinterpret_cast<std::uintptr_t>(table);
  Sink sink;
  static_assert(3 * row_bytes <= Sink::bytes);
  const std::uint64_t sunk_slot =
      Size(reinterpret_cast<std::uintptr_t>(sink.row) + row_bytes - start) / row_bytes;
  RunningCheck<L::ignores> check(s.index);
  const bool names_slot = L::ignores && std::uint64_t(locator.ignored) < limit;
  char kept[row_bytes]{};
  if (names_slot) std::memcpy(kept, table + locator.ignored * row_bytes, row_bytes);

  auto row_of = [&](const char* at) __attribute__((always_inline)) {
    if constexpr (!L::ignores) return table + checked<Index>(at, limit) * row_bytes;
    std::uint64_t value = Size(load<Index>(at));
    asm("" : "+r"(value));
    if (__builtin_expect_with_probability(value >= limit, true, 0.5)) value = sunk_slot;
    asm("" : "+r"(value));  // as in `either`, which here would cost two more moves
    return reinterpret_cast<char*>(start + value * row_bytes);
  };
  Size k = 0;
  auto begin_eight = [&]() __attribute__((always_inline)) {
    const char* index = s.index.data + k * size_of<Index>;
    prefetch(index, stream_lead);
    for (Size line = 0; line < 8 * SourceStep; line += cache_line) {
      prefetch(s.source, k * SourceStep + stream_lead + line);
    }
    for (Size j = 0; L::ignores && j < 8; j += word_lanes) {
      check.add(load_as_words<Index>(index + j * size_of<Index>));
    }
  };
  auto combine = [&](Size entry) __attribute__((always_inline)) {
    char* held = row_of(s.index.data + entry * size_of<Index>);
    combine_short_row<R, Scaled, Width>(held, s.source + entry * SourceStep, s.scale);
  };
  for (const Size ahead = Lookahead(row_bytes).rows; s.far_table && k + ahead + 8 <= s.count;
       k += 8) {
    begin_eight();
#pragma GCC unroll 2
    for (Size j = 0; j < 8; ++j) {
      std::uint64_t later = load<Index>(s.index.data + (k + j + ahead) * size_of<Index>);
      prefetch(table, later * row_bytes);
      if (row_bytes > word_bytes) prefetch(table, (later + 1) * row_bytes - 1);
      combine(k + j);
    }
  }
  for (; k + 8 <= s.count; k += 8) {
    begin_eight();
    if constexpr (Width == 1 && !Scaled) {
#pragma GCC unroll 8
      for (Size j = 0; j < 8; ++j) combine(k + j);
    } else {
#pragma GCC unroll 2
      for (Size j = 0; j < 8; ++j) combine(k + j);
    }
  }
  if (names_slot) std::memcpy(table + locator.ignored * row_bytes, kept, row_bytes);
  check.throw_if_bad();
  return k;
}

// Runs stream_packed if it serves these entries. Returns how many it took.
template <class R>
Size try_stream_packed(Table table, const Stream& s) {
  const Size row_bytes = s.width * size_of<typename R::Value>;
  if (table.slot_step != row_bytes) return 0;
  Size taken = 0;
  with_locator(s.index.dtype, s.index.ignored, [&](auto locator) {
    using L = decltype(locator);
    constexpr Size size = size_of<typename R::Value>;
    auto serve = [&](auto width, auto step) {
      if (s.width != width || s.source_step != step) return;
      if (!s.scale) {
        taken = stream_packed<R, false, width, step>(locator, table.data, s);
      } else if constexpr (is_sum<R> && !L::ignores && decltype(step)::value != 0) {
        taken = stream_packed<R, true, width, step>(locator, table.data, s);
      }
    };
    if (s.index.step != size_of<typename L::Index>) return;
    serve(Constant<1>{}, Constant<size>{});
    if constexpr (is_sum<R> && size >= 4) serve(Constant<1>{}, Constant<0>{});  // as when counting
    if constexpr (has_short_rows<R> && (is_sum<R> || !L::ignores)) {
      serve(Constant<2>{}, Constant<2 * size>{});
      serve(Constant<3>{}, Constant<3 * size>{});
      serve(Constant<4>{}, Constant<4 * size>{});
    }
  });
  return taken;
}

template <class R>
void stream(Table table, const Stream& entries) {
  Size taken = 0;
  if constexpr (is_common<R>) taken = try_stream_packed<R>(table, entries);
  with_row_combiner<R>(entries.width, entries.scale, [&](auto combine_one, auto width) {
    const Stream s = entries;
    const AnyLocator locator(s.index.dtype, s.index.ignored);
    char* base = table.data;
    const Size row_bytes = width * size_of<typename R::Value>, slot_step = table.slot_step;
    Sink sink;
    const Lookahead ahead(row_bytes);
    const Size foreseen = s.far_table ? s.count - ahead.rows : 0;
    // A short row is prefetched at once, and a long one while an earlier one is combined.
    const bool is_long = row_bytes > Lookahead::most_row_bytes;
    const Size lead = is_long ? ceil_div(stream_lead, row_bytes) * s.source_step : 0;
    const Size warmed = !is_long && row_bytes >= least_row_bytes_to_prefetch ? row_bytes : 0;
    for (Size k = taken; k < s.count; ++k) {
      for (Size line = 0; line < warmed; line += cache_line) {
        prefetch(s.source, (k + 2 * ahead.rows) * s.source_step + line);
      }
      if (k < foreseen) {
        std::uint64_t slot = locator.unchecked(s.index.data + (k + ahead.rows) * s.index.step);
        row_bytes <= word_bytes ? prefetch(base, slot * slot_step)
                                : prefetch_bytes(base, slot * slot_step, ahead.bytes);
      }
      char* held =
          locator.row(s.index.data + k * s.index.step, s.index.limit, base, slot_step, sink.row);
      if (row_bytes > Sink::bytes && held == sink.row) continue;
      combine_one(held, s.source + k * s.source_step, s.scale, lead);
    }
  });
}

// The steps may be constants.
template <class R, class L, class TableStep, class SourceStep, class IndexStep, class SlotStep>
void combine_grid(Table table, const Grid& given, const L locator, TableStep table_step,
                  SourceStep source_step, IndexStep index_step, SlotStep slot_step) {
  const Grid grid = given;
  Sink sink;
  const bool apart = std::abs(grid.outer.index_step) > grid.inner.size * std::abs(index_step) &&
                     std::abs(index_step) <= (grid.index_type == DType::int32 ? 4 : 8);
  const Size index_lead = apart ? grid_loops_ahead * grid.outer.index_step : stream_lead;
  const Size source_lead = apart ? grid_loops_ahead * grid.outer.source_step : stream_lead;
  for (Size o = 0; o < grid.outer.size; ++o) {
    stop_if_interrupted();
    char* held = table.data + o * grid.outer.table_step;
    const char* source = grid.source + o * grid.outer.source_step;
    const char* index = grid.index + o * grid.outer.index_step;
    auto apply = [&](Size k) __attribute__((always_inline)) {
      char* cell = locator.row(index + k * index_step, grid.slots, held + k * table_step, slot_step,
                               sink.row);
      combine_short_row<R, false, 1>(cell, source + k * source_step, nullptr);
    };
    Size k = 0;
    auto warm = [&]() __attribute__((always_inline)) {
      prefetch(index, k * index_step + index_lead);
      prefetch(source, k * source_step + source_lead);
    };
    for (; is_common<R> && !std::is_same_v<L, AnyLocator> && k + 8 <= grid.inner.size; k += 8) {
      warm();
#pragma GCC unroll 8
      for (Size j = 0; j < 8; ++j) apply(k + j);
    }
    if (apart) warm();
    for (; k < grid.inner.size; ++k) apply(k);
  }
}

template <class R>
void stream_grid(Table table, const Grid& grid) {
  const Grid::Loop inner = grid.inner;
  auto with_any_steps = [&](auto locator) {
    combine_grid<R>(table, grid, locator, inner.table_step, inner.source_step, inner.index_step,
                    table.slot_step);
  };
  if (grid.ignored) return with_any_steps(AnyLocator(grid.index_type, grid.ignored));
  with_index_type(grid.index_type, [&](auto type) {
    const Locator<decltype(type), false> locator{};
    if constexpr (is_common<R>) {
      constexpr Constant<size_of<typename R::Value>> element;
      constexpr Constant<sizeof type> value;
      const bool packed = inner.source_step == element && inner.index_step == value;
      if (packed && inner.table_step == element) {
        return combine_grid<R>(table, grid, locator, element, element, value, table.slot_step);
      }
      if (packed && inner.table_step == 0 && table.slot_step == element) {
        return combine_grid<R>(table, grid, locator, Constant<0>{}, element, value, element);
      }
    }
    with_any_steps(locator);
  });
}

}  // namespace stridewise
