// Gather and index_select. A packed row that shares one index counts as one wide element.
//
// Elements are loaded one by one in the output's order, since gather instructions are no faster on
// most processors. A large table is prefetched an entry at a time. Along a leading dim, a narrow
// strip of its columns is packed into a buffer that stays in cache. So are the rows of a
// column-major table.
#include "gather.h"

#include "copy.h"
#include "index.h"
#include "movers.h"

namespace stridewise {
namespace {

enum Operand { to, from, by };

// The axis that is indexed.
struct Table {
  Size size, step;
};

// How an index is read, and the element that an ignored entry gets.
struct Lookup {
  DType index_type;
  Ignored ignored;
  const char* fill;
};

// The same inside the loops, where the fill is as wide as what they move.
template <class L>
struct RowFinder : L {
  const char* fill;
};

struct Pointers {
  char* out;
  const char* in;
  const char* index;

  Pointers advanced(const Size* offset) const {
    return {out + offset[to], in + offset[from], index + offset[by]};
  }
};

// Prefetches `ahead` entries in advance, for the first `foreseen` entries. The steps may be
// constants.
template <class P, class Move, class Steps>
inline void gather_entries(P finder, Pointers at, Steps step, Size length, Size limit, Move move,
                           Size ahead, Size foreseen) {
  auto gather_one = [&](Size k) {
    move(at.out + k * step.out,
         finder.row(at.index + k * step.index, limit, at.in + k * step.in, step.row, finder.fill));
  };
  Size k = 0;
  for (; k < foreseen; ++k) {
    std::uint64_t later = load<typename P::Index>(at.index + (k + ahead) * step.index);
    later = later * step.row + (k + ahead) * step.in;
    move.width <= 8 ? prefetch(at.in, later)
                    : prefetch_bytes(at.in, later, std::min<Size>(move.width, 512));
    gather_one(k);
  }
#pragma GCC unroll 4
  for (; k < length; ++k) gather_one(k);
}

struct AnySteps {
  Size out, in, index, row;
};

template <class Index, Size Width>
struct PackedSteps {
  static constexpr Size out = Width, in = 0, index = sizeof(Index), row = Width;
};

template <class P, class Move>
inline void gather_run(P finder, Pointers at, const Offsets& step, Size length, Table table,
                       Move move, Size ahead = 0, Size foreseen = 0) {
  using Index = typename P::Index;
  if constexpr (constexpr Size word = word_width<Move>; word != 0) {
    if (step[to] == word && step[from] == 0 && step[by] == size_of<Index> && table.step == word) {
      return gather_entries(finder, at, PackedSteps<Index, word>{}, length, table.size, move, ahead,
                            foreseen);
    }
  }
  if (step[by] == 0 && move.width < cache_line) {  // one entry, of a row that is not packed
    const char* row = finder.row(at.index, table.size, at.in, table.step, finder.fill);
    return move_run(at.out, step[to], row, row == finder.fill ? 0 : step[from], length, move);
  }
  AnySteps steps{step[to], step[from], step[by], table.step};
  gather_entries(finder, at, steps, length, table.size, move, ahead, foreseen);
}

// Shorter tables than this are followed well enough by the hardware.
constexpr Size least_table_bytes_to_prefetch = 1024;

// The next table is prefetched a little at a time, after every so many entries.
constexpr Size entries_between_prefetches = 128;

// Whether each run gathers from a packed table of its own, often enough to need most of its cache
// lines, and the tables together overflow the cache.
bool has_table_a_run(const Runs& runs, Table table) {
  Size table_bytes = table.size * table.step;
  return runs.along.step[from] == 0 && runs.longest >= runs.along.size && !runs.around.empty() &&
         runs.around[0].step[from] != 0 && table.step <= cache_line &&
         table_bytes >= least_table_bytes_to_prefetch &&
         runs.along.size * cache_line >= table_bytes && is_far(runs.around.count() * table_bytes);
}

// Reads in random order would fetch each table slowly, so a run prefetches the next one in order.
template <class P, class Move>
void gather_from_many_tables(P finder, Pointers start, const Runs& runs, Table table, Move move,
                             Size bytes) {
  note(Event::next_table);
  const Offsets& step = runs.along.step;
  const Size parts = ceil_div(runs.along.size, entries_between_prefetches);
  const Size part_bytes = ceil_div(table.size * table.step, parts);
  runs.for_each(bytes, [&](const Size* offset, Size length) {
    Pointers at = start.advanced(offset);
    for (Size part = 0; part < parts; ++part) {
      Size first = part * entries_between_prefetches;
      prefetch_bytes(at.in, runs.around[0].step[from] + part * part_bytes, part_bytes);
      gather_run(finder, {at.out + first * step[to], at.in, at.index + first * step[by]}, step,
                 std::min(entries_between_prefetches, length - first), table, move);
    }
  });
}

template <class P, class Move>
void gather_runs(P finder, Pointers start, const Axes& axes, Table table, Move move) {
  bool far = table.size * std::abs(table.step) > settings.cache;
  // Prefetching needs runs much longer than its lead.
  Runs runs(axes, move.width, -1, far && !axes.empty() && axes[0].step[by] != 0 ? 128 : 12);
  // A run that gathers from one small table, or sweeps through neighbouring ones, needs no help.
  bool near = !far && std::abs(runs.along.step[from]) <= cache_line;
  Size ahead = near ? 0 : std::clamp<Size>(4096 / move.width, 4, 64);
  Size bytes = axes.count() * (move.width + size_of<typename P::Index>);
  auto gather_each_run = [&](auto mover) {
    runs.for_each(bytes, [&](const Size* offset, Size length) {
      Size left = runs.along.size - offset[max_operands - 1];
      gather_run(finder, start.advanced(offset), runs.along.step, length, table, mover, ahead,
                 ahead ? std::min(length, left - ahead) : 0);
    });
  };
  if constexpr (word_width<Move> == 0) {
    Size source_bytes = table.size * distinct_positions(axes, from) * move.width;
    runs.uncached = moves_uncached(start.out, axes, runs.along, move.width, source_bytes);
    if (runs.uncached) return gather_each_run(MoveUncached{move.width});
  } else if (near && has_table_a_run(runs, table)) {
    return gather_from_many_tables(finder, start, runs, table, move, bytes);
  }
  gather_each_run(move);
}

// How many columns to pack at a time, or 0 if packing does not pay.
Size strip_columns(const Axes& axes, Table table, Size width) {
  if (axes.size() < 2 || axes[0].step[by] == 0 || axes[0].size < 8) return 0;
  Size column_step = std::abs(axes[0].step[from]), entries = 1;
  for (const Axis& axis : axes) entries *= axis.step[from] == 0 ? axis.size : 1;
  bool leading = column_step != 0 && column_step < std::abs(table.step);
  bool large = table.size * axes[0].size * width > 2 * settings.cache;
  if (!leading || !large || width > 16 || entries * 4 < table.size) return 0;
  Size columns = std::max(settings.cache / (table.size * width), 2 * cache_line / width);
  columns = std::min(columns / 8 * 8, axes[0].size);
  return columns * table.size * width <= settings.shared_cache / 2 ? columns : 0;
}

template <class P, class Move>
void gather_strips(P finder, const Array& out, Pointers start, Axes axes, Table table, Move move,
                   Size columns) {
  Size bytes = axes.count() * (move.width + size_of<typename P::Index>);
  Axis across = axes.take(0);
  Axes entries, strips{stretches_of(across, columns)};
  for (const Axis& axis : axes) (axis.step[from] == 0 ? entries : strips).push_back(axis);
  Axis down = entries.take(0);
  Table packed{table.size, columns * move.width};
  Offsets step{across.step[to], move.width, across.step[by]};

  int threads = threads_for(bytes);
  PerThread<Scratch<char>> buffers(threads, packed.size * packed.step);
  touch_pages(out);
  parallel_ranges(strips.count(), threads, [&](Size begin, Size end) {
    char* buffer = buffers.local().data();
    Cursor strip(strips, begin);
    for (Size s = begin; s < end; ++s, strip.next()) {
      Pointers corner = start.advanced(strip.offset.data());
      Size length = std::min(columns, across.size - strip.offset.back());
      copy(buffer, corner.in,
           {{length, {move.width, across.step[from]}}, {table.size, {packed.step, table.step}}},
           move.width);
      corner.in = buffer;
      Cursor entry(entries, 0);
      for (Size p = entries.count(); p > 0; --p, entry.next()) {
        Pointers at = corner.advanced(entry.offset.data());
        for (Size d = 0; d < down.size; ++d, at = at.advanced(down.step.data())) {
          prefetch_bytes(at.index, 8 * down.step[by], length * size_of<typename P::Index>);
          prefetch_bytes(at.out, 8 * down.step[to], length * move.width);
          gather_run(finder, at, step, length, packed, move);
        }
      }
    }
  });
}

void gather_axes(const Array& out, Pointers start, Axes axes, Table table, Lookup lookup) {
  Size width = take_wide_element(axes, out.itemsize);
  Size columns = strip_columns(axes, table, width);
  Scratch<char> fill(lookup.ignored ? width : 0);
  if (lookup.ignored) {
    copy(fill.data(), lookup.fill, {{width / out.itemsize, {out.itemsize, 0}}}, out.itemsize);
  }
  with_locator(lookup.index_type, lookup.ignored, [&](auto locator) {
    RowFinder<decltype(locator)> finder{locator, fill.data()};
    with_mover(width, [&](auto move) {
      if (columns != 0) return gather_strips(finder, out, start, axes, table, move, columns);
      gather_runs(finder, start, axes, table, move);
    });
  });
}

// Packing a table costs less than gathering one in this many of its rows, a cache line an element.
constexpr Size most_rows_per_entry = 8;

// A packed part of a row is at least this long, unless the whole row is shorter.
constexpr Size least_packed_bytes = 32;

// Gathers whole rows of a table whose columns lie together in memory, such as a column-major one.
// As many columns as fit in the shared cache are transposed at a time, and gathered from there.
// Does nothing and returns false for any other gather.
bool try_packing_rows(const Array& out, Pointers start, const Axes& axes, Table table, Lookup how) {
  if (axes.empty() || axes[0].step[by] != 0 || axes[0].step[to] != out.itemsize ||
      std::abs(axes[0].step[from]) <= std::max(std::abs(table.step), cache_line) ||
      out.itemsize >= cache_line) {
    return false;
  }
  Axes row, entries;
  for (const Axis& axis : axes) {
    if (axis.step[from] != 0 && axis.step[by] != 0) return false;
    (axis.step[from] == 0 ? entries : row).push_back(axis);
  }
  if (entries.count() * most_rows_per_entry < table.size) return false;
  const Axis outermost = row.take(row.size() - 1);
  const Size inner_bytes = row.count() * out.itemsize;
  Size most = std::min(2 * settings.shared_cache / table.size / inner_bytes, outermost.size);
  if (most < outermost.size && most * inner_bytes < least_packed_bytes) return false;
  most = ceil_div(outermost.size, ceil_div(outermost.size, most));

  note(Event::packed_rows);
  const Table packed{table.size, most * inner_bytes};
  Scratch<char> buffer(packed.size * packed.step);
  for (Size first = 0; first < outermost.size; first += most) {
    Axes part = row, packing{{table.size, {packed.step, table.step}}}, lookup = entries;
    part.push_back({std::min(most, outermost.size - first), outermost.step});
    Size step = out.itemsize;
    for (const Axis& axis : part) {
      packing.push_back({axis.size, {step, axis.step[from]}});
      lookup.push_back({axis.size, {axis.step[to], step}});
      step *= axis.size;
    }
    copy(buffer.data(), start.in + first * outermost.step[from], packing, out.itemsize);
    simplify(lookup);
    Pointers corner{start.out + first * outermost.step[to], buffer.data(), start.index};
    gather_axes(out, corner, lookup, packed, how);
  }
  return true;
}

}  // namespace

void gather(const Array& out, const Array& input, int dim, const Array& index, Ignored ignored,
            const Array& fill) {
  require(!ignored || (fill && fill.ndim == 0 && fill.itemsize == out.itemsize), "gather: fill");
  require(out.ndim == input.ndim && out.itemsize == input.itemsize && 0 <= dim && dim < out.ndim &&
              (index.ndim == 1 || index.ndim == out.ndim),
          "gather: mismatch");
  Axes axes;
  for (int d = 0; d < out.ndim; ++d) {
    Size indexed = index.ndim > 1 ? index.shape[d] : d == dim ? index.shape[0] : out.shape[d];
    require(out.shape[d] == indexed && (d == dim || indexed <= input.shape[d]), "gather: shapes");
    axes.push_back(
        {indexed, {out.strides[d], d == dim ? 0 : input.strides[d], index_step(index, d, dim)}});
  }
  Table table{input.shape[dim], input.strides[dim]};
  if (out.size() == 0 || out.itemsize == 0) return check_index(index, table.size, ignored);
  if (table.size == 0) {  // only ignored entries can be right
    check_index(index, 0, ignored);
    for (int a = 0; a < axes.size(); ++a) axes[a].step = {axes[a].step[to], 0};
    return copy(out.data, fill.data, axes, out.itemsize);
  }

  simplify(axes);
  Pointers start{out.data, input.data, index.data};
  Lookup lookup{index.dtype, ignored, fill.data};
  if (try_packing_rows(out, start, axes, table, lookup)) return;
  gather_axes(out, start, axes, table, lookup);
}

}  // namespace stridewise
