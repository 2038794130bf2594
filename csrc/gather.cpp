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

struct Pointers {
  char* out;
  const char* in;
  const char* index;

  Pointers advanced(const Size* offset) const {
    return {out + offset[to], in + offset[from], index + offset[by]};
  }
};

// What a run prefetches. The hardware follows a packed index and result by itself, but only to the
// end of each small page.
struct Leads {
  Size index = stream_lead, out = stream_lead;  // in bytes
  // The first `foreseen` entries each prefetch the row of the one that is `ahead` of them.
  Size ahead = 0, foreseen = 0;
  // Each block of entries prefetches `sweep_step` more bytes of the input, from `sweep` on.
  std::uint64_t sweep = 0;
  Size sweep_step = 0;
};

// Entries are taken in blocks of this many, which is a cache line of a 64-bit index.
constexpr Size block = 8;

// Wider elements are long enough for the hardware to prefetch their result.
constexpr Size widest_with_leads = 16;

// The steps may be constants.
template <class L, class Move, class Steps>
inline void gather_entries(L locator, const char* fill, Pointers at, Steps step, Size length,
                           Size limit, Move move, const Leads& given) {
  const Leads leads = given;
  auto gather_one = [&]() __attribute__((always_inline)) {
    move(at.out, locator.row(at.index, limit, at.in, step.row, fill));
    at = {at.out + step.out, at.in + step.in, at.index + step.index};
  };
  const Size index_ahead = leads.ahead * step.index, in_ahead = leads.ahead * step.in;
  auto foresee = [&]() __attribute__((always_inline)) {
    std::uint64_t later = load<typename L::Index>(at.index + index_ahead);
    later = later * step.row + in_ahead;
    if (word_width<Move> != 0) return prefetch_far(at.in, later);
    if (move.width <= widest_with_leads) return prefetch(at.in, later);
    prefetch_bytes(at.in, later, std::min<Size>(move.width, 512));
  };
  Size k = 0;
  auto by_blocks = [&](Size end, auto before) __attribute__((always_inline)) {
    for (std::uint64_t sweep = leads.sweep; k + block <= end; k += block) {
      prefetch(at.index, leads.index);
      prefetch(at.out, leads.out);
      if (move.width > 8) prefetch(at.out, leads.out + cache_line);
      for (Size done = 0; done < leads.sweep_step; done += cache_line)
        prefetch_far(nullptr, sweep + done);
      sweep += leads.sweep_step;
#pragma GCC unroll 8
      for (Size j = 0; j < block; ++j) before(), gather_one();
    }
  };
  if constexpr (Move::widest <= widest_with_leads && (std::is_empty_v<Move> || !L::ignores)) {
    by_blocks(leads.foreseen, foresee);
    by_blocks(length, [] {});
  }
  for (; k < leads.foreseen; ++k) foresee(), gather_one();
  for (; k < length; ++k) gather_one();
}

struct AnySteps {
  Size out, in, index, row;
};

// All entries read one packed table.
template <class Index, Size Width>
struct PackedSteps {
  static constexpr Size out = Width, in = 0, index = sizeof(Index), row = Width;
};

// Each entry reads its own column of a table with packed rows.
template <class Index, Size Width>
struct ColumnSteps {
  static constexpr Size out = Width, in = Width, index = sizeof(Index);
  Size row;
};

// Gathers one run of entries. Only this loop is compiled for each kind of index and each mover.
struct Gatherer {
  using Loop = void (*)(const Gatherer&, Pointers at, const Offsets& step, Size length, Table,
                        const Leads&);
  Loop loop, uncached_loop;  // the second is for long elements
  Size width, index_size;
  Size ignored;
  const char* fill;  // as wide as an element
};

template <class L, class Move>
void gather_run(const Gatherer& gatherer, Pointers at, const Offsets& step, Size length,
                Table table, const Leads& leads) {
  using Index = typename L::Index;
  const L locator{gatherer.ignored};
  const Move move = mover<Move>(gatherer.width);
  const char* fill = gatherer.fill;
  auto with = [&](auto steps) {
    gather_entries(locator, fill, at, steps, length, table.size, move, leads);
  };
  if constexpr (constexpr Size width = Move::widest; std::is_same_v<Move, MoveExactly<width>>) {
    if (step[to] == width && step[by] == size_of<Index>) {
      if (step[from] == 0 && table.step == width) return with(PackedSteps<Index, width>{});
      if constexpr (word_width<Move> != 0) {
        if (step[from] == width) return with(ColumnSteps<Index, width>{table.step});
      }
    }
  }
  if constexpr (Move::widest <= cache_line) {
    if (step[by] == 0 && move.width < cache_line) {  // one entry, of a row that is not packed
      const char* row = locator.row(at.index, table.size, at.in, table.step, fill);
      return move_run(at.out, step[to], row, row == fill ? 0 : step[from], length, move);
    }
  }
  with(AnySteps{step[to], step[from], step[by], table.step});
}

// Short elements reach an uncached result by way of a buffer of this size.
constexpr Size staged_bytes = 1024;

// As gather_run, for words that are packed in the result, which gets them by uncached stores.
void gather_uncached(const Gatherer& gatherer, Pointers at, const Offsets& step, Size length,
                     Table table, const Leads& given) {
  const Size width = gatherer.width;
  Leads leads = given;
  alignas(cache_line) char staged[staged_bytes];
  leads.out = 0;
  // The first part ends on a cache line, so that the others are made of whole ones.
  Size most = (staged_bytes - reinterpret_cast<std::uintptr_t>(at.out) % cache_line) / width;
  for (Size foreseen = leads.foreseen; length > 0; most = staged_bytes / width) {
    const Size count = std::min(most, length);
    leads.foreseen = std::min(foreseen, count);
    gatherer.loop(gatherer, {staged, at.in, at.index}, step, count, table, leads);
    store_uncached(at.out, staged, count * width);
    at = {at.out + count * step[to], at.in + count * step[from], at.index + count * step[by]};
    leads.sweep += count * leads.sweep_step / block;
    length -= count, foreseen -= count;
  }
}

// If the input is a stack of small tables, each of which is read densely but in random order, the
// next one is prefetched in order while the result advances. Returns the axis of the stack.
const Axis* stack_of_tables(const Axes& axes, Table table, Size width) {
  if (axes.size() < 2 || width > widest_with_leads) return nullptr;
  const Axis& stack = axes[axes.size() - 1];
  const Size table_bytes = table.size * table.step, entries = axes.count() / stack.size;
  const bool is_stack =
      0 < table_bytes && table_bytes <= stack.step[from] && stack.step[to] == entries * width;
  const bool pays = table_bytes <= settings.cache && table_bytes <= entries * cache_line &&
                    is_far(stack.size * table_bytes);
  return is_stack && pays ? &stack : nullptr;
}

// If the input's rows lie across the result's, and a run names more of them than stay in cache, a
// few at a time are read to their ends. Returns the axis along those rows, or -1.
int axis_across(const Axes& axes, Table table) {
  const int a = fastest_axis(axes, from);
  return a > 0 && axes[a].step[by] == 0 && axes[0].size * cache_line > settings.cache / 8 &&
                 std::abs(axes[a].step[from]) < std::min(std::abs(table.step), cache_line)
             ? a
             : -1;
}

void gather_runs(const Gatherer& gatherer, Pointers start, const Axes& axes, Table table) {
  const Size width = gatherer.width;
  bool far = table.size * std::abs(table.step) > settings.cache;
  const int partner = far ? axis_across(axes, table) : -1;
  // Prefetching needs runs much longer than its lead.
  Runs runs(axes, width, partner, far && !axes.empty() && axes[0].step[by] != 0 ? 128 : 12);
  const Offsets& step = runs.along.step;
  // A run that gathers from one small table, or sweeps through neighbouring ones, needs no help.
  bool near = !far && std::abs(step[from]) <= cache_line;
  Leads usual;
  usual.ahead = near ? 0 : std::clamp<Size>(4096 / width, 4, 64);
  const Axis* stack = near && step[to] == width ? stack_of_tables(axes, table, width) : nullptr;
  const Size table_bytes = table.size * table.step;
  if (stack) {
    note(Event::next_table);
    usual.sweep_step = ceil_div(table_bytes * block * width, stack->step[to]);
  }
  // As far into a later table as this offset is into the results of its own.
  auto sweep_from = [&,
                     tables_ahead = stack ? ceil_div(stream_lead, table_bytes) : 0](Size offset) {
    const Size later = offset / stack->step[to] + tables_ahead;
    return reinterpret_cast<std::uintptr_t>(start.in) + later * stack->step[from] +
           Size(double(offset % stack->step[to]) / stack->step[to] * table_bytes);
  };
  const Size source_bytes = table.size * distinct_positions(axes, from) * width;
  Gatherer::Loop loop = gatherer.loop;
  if (width == 1 || width == 2 || width == 4 || width == 8) {
    const Size index_bytes = distinct_positions(axes, by) * gatherer.index_size;
    runs.uncached = step[to] == width && runs.along.size * width >= staged_bytes &&
                    bypass_pays(axes.count() * width, source_bytes, index_bytes);
    if (runs.uncached) loop = gather_uncached;
  } else if (width > cache_line / 2) {
    runs.uncached = moves_uncached(start.out, axes, runs.along, width, source_bytes);
    if (runs.uncached) loop = gatherer.uncached_loop;
  }
  runs.for_each(axes.count() * (width + gatherer.index_size), [&](const Size* offset, Size length) {
    Leads leads = usual;
    Size left = runs.along.size - offset[max_operands - 1];
    if (leads.ahead) leads.foreseen = std::min(length, left - leads.ahead);
    if (stack) leads.sweep = sweep_from(offset[to]);
    loop(gatherer, start.advanced(offset), step, length, table, leads);
  });
}

// The index and the result of a strip are prefetched this many rows ahead.
constexpr Size strip_rows_ahead = 4;

// How many columns to pack at a time, or 0 if packing does not pay.
Size strip_columns(const Axes& axes, Table table, Size width) {
  if (axes.size() < 2 || axes[0].step[by] == 0 || axes[0].size < 8) return 0;
  Size column_step = std::abs(axes[0].step[from]), entries = 1;
  for (const Axis& axis : axes) entries *= axis.step[from] == 0 ? axis.size : 1;
  bool leading = column_step != 0 && column_step < std::abs(table.step);
  bool large = table.size * axes[0].size * width > 2 * settings.cache;
  if (!leading || !large || width > widest_with_leads || entries * 4 < table.size) return 0;
  Size columns = std::max(settings.cache / (table.size * width), 2 * cache_line / width);
  const Size whole_lines = std::max(block, cache_line / width);
  columns = std::min(columns / whole_lines * whole_lines, axes[0].size);
  return columns * table.size * width <= settings.shared_cache / 2 ? columns : 0;
}

void gather_strips(const Gatherer& gatherer, const Array& out, Pointers start, Axes axes,
                   Table table, Size columns) {
  const Size width = gatherer.width, bytes = axes.count() * (width + gatherer.index_size);
  Axis across = axes.take(0);
  Axes entries, strips{stretches_of(across, columns)};
  for (const Axis& axis : axes) (axis.step[from] == 0 ? entries : strips).push_back(axis);
  Axis down = entries.take(0);
  Table packed{table.size, columns * width};
  Offsets step{across.step[to], width, across.step[by]};
  const Leads leads{strip_rows_ahead * down.step[by], strip_rows_ahead * down.step[to]};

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
           {{length, {width, across.step[from]}}, {table.size, {packed.step, table.step}}}, width);
      corner.in = buffer;
      Cursor entry(entries, 0);
      for (Size p = entries.count(); p > 0; --p, entry.next()) {
        stop_if_interrupted();
        Pointers at = corner.advanced(entry.offset.data());
        for (Size d = 0; d < down.size; ++d, at = at.advanced(down.step.data())) {
          gatherer.loop(gatherer, at, step, length, packed, leads);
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
  Gatherer gatherer{nullptr, nullptr, width, 0, lookup.ignored.value_or(0), fill.data()};
  with_locator(lookup.index_type, lookup.ignored, [&](auto locator) {
    using L = decltype(locator);
    gatherer.index_size = size_of<typename L::Index>;
    gatherer.uncached_loop = gather_run<L, MoveUncached>;
    with_mover(width, [&](auto move) { gatherer.loop = gather_run<L, decltype(move)>; });
  });
  if (columns != 0) return gather_strips(gatherer, out, start, axes, table, columns);
  gather_runs(gatherer, start, axes, table);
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

// A slice of this many bytes repays the planning of a copy.
constexpr Size least_copied_slice = 64 << 10;

// Large slices that lie in the input in another order than in the result are each a transposition,
// which `copy` does best. Does nothing and returns false for any other gather.
bool try_copying_slices(Pointers start, const Axes& axes, Table table, Lookup how, Size itemsize) {
  Axes slice, entries;
  for (const Axis& axis : axes) {
    if (axis.step[by] != 0 && (axis.step[from] != 0 || std::abs(axis.step[to]) < 4 * cache_line))
      return false;
    (axis.step[by] == 0 ? slice : entries).push_back(axis);
  }
  if (entries.size() != 1 || slice.count() * itemsize < least_copied_slice || how.ignored ||
      fastest_axis(slice, from) <= 0) {
    return false;
  }
  const Axis along = entries[0];
  // Slices that share their cache lines would fetch them once each.
  if (std::abs(table.step) < cache_line) return false;
  const Indices index{start.index, along.step[by], how.index_type, table.size};
  for (Size k = 0; k < along.size; ++k) {
    copy(start.out + k * along.step[to], start.in + index[k] * table.step, slice, itemsize);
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
  if (try_copying_slices(start, axes, table, lookup, out.itemsize)) return;
  gather_axes(out, start, axes, table, lookup);
}

}  // namespace stridewise
