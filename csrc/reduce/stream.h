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
// leaves the last few entries, and returns how many it took. Each of the first `foreseen` entries
// may prefetch a later entry's slot.
//
// With an ignored value, every entry that names no slot goes to the sink, and the index is checked
// apart. If the ignored value does name a slot, its entries go there, and the row is then put back.
template <Size RowBytes, Size SourceStep, class L, class Warm, class Combine>
[[gnu::always_inline]] inline Size stream_packed(L locator, char* table, const Stream& s,
                                                 Size foreseen, Warm warm_slot, Combine combine) {
  using Index = typename L::Index;
  const std::uint64_t limit = s.index.limit;
  const auto start = reinterpret_cast<std::uintptr_t>(table);
  Sink sink;
  static_assert(3 * RowBytes <= Sink::bytes);
  const std::uint64_t sunk_slot =
      Size(reinterpret_cast<std::uintptr_t>(sink.row) + RowBytes - start) / RowBytes;
  RunningCheck<L::ignores> check(s.index);
  const bool names_slot = L::ignores && std::uint64_t(locator.ignored) < limit;
  char kept[RowBytes]{};
  if (names_slot) std::memcpy(kept, table + locator.ignored * RowBytes, RowBytes);

  auto row_of = [&](const char* at) __attribute__((always_inline)) {
    if constexpr (!L::ignores) return table + checked<Index>(at, limit) * RowBytes;
    std::uint64_t value = Size(load<Index>(at));
    asm("" : "+r"(value));
    if (__builtin_expect_with_probability(value >= limit, true, 0.5)) value = sunk_slot;
    asm("" : "+r"(value));  // as in `either`, which here would cost two more moves
    return reinterpret_cast<char*>(start + value * RowBytes);
  };
  Size k = 0;
  auto by_eights = [&](Size end, auto before) __attribute__((always_inline)) {
    for (; k + 8 <= end; k += 8) {
      const char* index = s.index.data + k * size_of<Index>;
      prefetch(index, stream_lead);
      for (Size line = 0; line < 8 * SourceStep; line += cache_line) {
        prefetch(s.source, k * SourceStep + stream_lead + line);
      }
      for (Size j = 0; L::ignores && j < 8; j += word_lanes) {
        check.add(load_as_words<Index>(index + j * size_of<Index>));
      }
#pragma GCC unroll 8
      for (Size j = 0; j < 8; ++j) {
        before(k + j + Lookahead(RowBytes).rows);
        combine(row_of(index + j * size_of<Index>), s.source + (k + j) * SourceStep, s.scale);
      }
    }
  };
  by_eights(foreseen, warm_slot);
  by_eights(s.count, [](Size) {});
  if (names_slot) std::memcpy(table + locator.ignored * RowBytes, kept, RowBytes);
  check.throw_if_bad();
  return k;
}

template <class R>
void stream(Table table, const Stream& entries) {
  constexpr Size size = size_of<typename R::Value>;
  with_locator(entries.index.dtype, entries.index.ignored, [&](const auto locator) {
    using Index = typename decltype(locator)::Index;
    with_row_combiner<R>(entries.width, entries.scale, [&](auto combine_one, auto width) {
      const Stream s = entries;
      char* base = table.data;
      Size k = 0, row_bytes = width * size, slot_step = table.slot_step;
      Sink sink;
      Lookahead ahead(row_bytes);
      auto warm_slot = [&](Size at) __attribute__((always_inline)) {
        std::uint64_t slot = load<Index>(s.index.data + at * s.index.step);
        row_bytes <= word_bytes ? prefetch(base, slot * slot_step)
                                : prefetch_bytes(base, slot * slot_step, ahead.bytes);
      };
      Size foreseen = s.far_table ? s.count - ahead.rows : 0;
      if constexpr (std::is_class_v<decltype(width)>) {
        constexpr Size bytes = decltype(width)::value * size_of<typename R::Value>;
        bool packed = s.index.step == size_of<Index> && slot_step == bytes;
        if (packed && s.source_step == bytes) {
          k = stream_packed<bytes, bytes>(locator, base, s, foreseen, warm_slot, combine_one);
        } else if constexpr (decltype(width)::value == 1) {
          if (packed && s.source_step == 0) {  // as when counting
            k = stream_packed<bytes, 0>(locator, base, s, foreseen, warm_slot, combine_one);
          }
        }
      }
      // A short row is prefetched at once, and a long one while an earlier one is combined.
      const bool is_long = row_bytes > Lookahead::most_row_bytes;
      const Size lead = is_long ? ceil_div(stream_lead, row_bytes) * s.source_step : 0;
      for (; k < s.count; ++k) {
        for (Size line = 0;
             !is_long && row_bytes >= least_row_bytes_to_prefetch && line < row_bytes;
             line += cache_line) {
          prefetch(s.source, (k + 2 * ahead.rows) * s.source_step + line);
        }
        if (k < foreseen) warm_slot(k + ahead.rows);
        char* held =
            locator.row(s.index.data + k * s.index.step, s.index.limit, base, slot_step, sink.row);
        if (locator.ignores && row_bytes > Sink::bytes && held == sink.row) continue;
        combine_one(held, s.source + k * s.source_step, s.scale, lead);
      }
    });
  });
}

template <class R>
void stream_grid(Table table, const Grid& given) {
  constexpr Size size = size_of<typename R::Value>;
  with_locator(given.index_type, given.ignored, [&](const auto locator) {
    using Index = typename decltype(locator)::Index;
    auto loops = [&](auto table_step, auto source_step, auto index_step, auto slot_step) {
      const Grid grid = given;
      Sink sink;
      bool apart = std::abs(grid.outer.index_step) > grid.inner.size * std::abs(index_step) &&
                   std::abs(index_step) <= size_of<Index>;
      const Size index_lead = apart ? grid_loops_ahead * grid.outer.index_step : stream_lead;
      const Size source_lead = apart ? grid_loops_ahead * grid.outer.source_step : stream_lead;
      for (Size o = 0; o < grid.outer.size; ++o) {
        stop_if_interrupted();
        char* held = table.data + o * grid.outer.table_step;
        const char* source = grid.source + o * grid.outer.source_step;
        const char* index = grid.index + o * grid.outer.index_step;
        auto apply = [&](Size k) __attribute__((always_inline)) {
          char* cell = locator.row(index + k * index_step, grid.slots, held + k * table_step,
                                   slot_step, sink.row);
          combine_short_row<R, false, 1>(cell, source + k * source_step, nullptr);
        };
        Size k = 0;
        auto warm = [&]() __attribute__((always_inline)) {
          prefetch(index, k * index_step + index_lead);
          prefetch(source, k * source_step + source_lead);
        };
        for (; k + 8 <= grid.inner.size; k += 8) {
          warm();
#pragma GCC unroll 8
          for (Size j = 0; j < 8; ++j) apply(k + j);
        }
        if (apart) warm();
        for (; k < grid.inner.size; ++k) apply(k);
      }
    };
    const Grid::Loop inner = given.inner;
    if (inner.source_step == size && inner.index_step == size_of<Index>) {
      constexpr Constant<size> element;
      constexpr Constant<size_of<Index>> value;
      if (inner.table_step == size) return loops(element, element, value, table.slot_step);
      if (inner.table_step == 0 && table.slot_step == size) {
        return loops(Constant<0>{}, element, value, element);
      }
    }
    loops(inner.table_step, inner.source_step, inner.index_step, table.slot_step);
  });
}

}  // namespace stridewise
