// Gather and index_select. A packed row that shares one index counts as one wide element.
//
// Elements are loaded one by one in the output's order, since gather instructions are no faster on
// most processors. What differs is how the part of the input that a run picks from gets into cache:
// a large one is prefetched pick by pick, a small one is read in whole, and along a leading dim a
// narrow strip of columns is packed into a buffer.
#include "gather.h"

#include "copy.h"
#include "index.h"
#include "movers.h"

namespace stridewise {
namespace {

enum Operand { to, from, by };

// The axis that is picked from.
struct Table {
  Size size, step;
};

struct Pointers {
  char* out;
  const char* in;
  const char* index;

  Pointers advanced(const Size* offset) const {
    return {out + offset[to], in + offset[from], index + offset[by]};
  }
};

template <class Index, class Move>
inline void gather_run(Pointers at, Offsets step, Size length, Table table, Move move, Size ahead) {
  auto pick = [&] {
    move(at.out, at.in + checked<Index>(at.index, table.size) * table.step);
    at = at.advanced(step.data());
  };
  if (ahead != 0) {
    for (; length > ahead; --length) {
      std::uint64_t later = load<Index>(at.index + ahead * step[by]);
      later = later * table.step + ahead * step[from];
      if (move.width <= 8) {
        prefetch(at.in, later);
      } else {
        prefetch_bytes(at.in, later, std::min<Size>(move.width, 512));
      }
      pick();
    }
  }
#pragma GCC unroll 4
  for (; length > 0; --length) pick();
}

template <class Index, class Move>
void gather_runs(Pointers start, const Axes& axes, Table table, Move move) {
  Runs runs(axes, move.width);
  Size span = table.size * std::abs(table.step);
  bool shared = runs.along.step[from] == 0;  // the whole run picks from one table
  bool small = shared && span <= settings.cache;
  bool dense = span <= std::min(runs.longest, runs.along.size) * std::max(move.width, cache_line);
  bool read_whole = small && dense && table.step > 0 && fastest_axis(axes, from) >= 0;
  Size ahead = small ? 0 : std::clamp<Size>(4096 / move.width, 4, 64);
  Size bytes = axes.count() * (move.width + size_of<Index>);
  runs.for_each(bytes, [&](const Size* offset, Size length) {
    Pointers at = start.advanced(offset);
    if (read_whole) prefetch_bytes(at.in, 0, span);
    gather_run<Index>(at, runs.along.step, length, table, move, ahead);
  });
}

// How many columns to pack at a time, or 0 if packing does not pay.
Size strip_columns(const Axes& axes, Table table, Size width) {
  if (axes.size() < 2 || axes[0].step[by] == 0 || axes[0].size < 8) return 0;
  Size column_step = std::abs(axes[0].step[from]), picks = 1;
  for (const Axis& axis : axes) picks *= axis.step[from] == 0 ? axis.size : 1;
  bool leading = column_step != 0 && column_step < std::abs(table.step);
  bool large = table.size * axes[0].size * width > 2 * settings.cache;
  if (!leading || !large || width > 16 || picks * 4 < table.size) return 0;
  Size columns = std::max(settings.cache / (table.size * width), 2 * cache_line / width);
  columns = std::min(columns / 8 * 8, axes[0].size);
  return columns * table.size * width <= 32 * settings.cache ? columns : 0;
}

template <class Index, class Move>
void gather_strips(const Array& out, Pointers start, Axes axes, Table table, Move move,
                   Size columns) {
  Size bytes = axes.count() * (move.width + size_of<Index>);
  Axis across = axes.take(0);
  Axes picks, strips{stretches_of(across, columns)};
  for (const Axis& axis : axes) (axis.step[from] == 0 ? picks : strips).push_back(axis);
  Axis down = picks.take(0);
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
      Cursor pick(picks, 0);
      for (Size p = picks.count(); p > 0; --p, pick.next()) {
        Pointers at = corner.advanced(pick.offset.data());
        for (Size d = 0; d < down.size; ++d, at = at.advanced(down.step.data())) {
          prefetch_bytes(at.index, 8 * down.step[by], length * size_of<Index>);
          prefetch_bytes(at.out, 8 * down.step[to], length * move.width);
          gather_run<Index>(at, step, length, packed, move, 0);
        }
      }
    }
  });
}

}  // namespace

void gather(const Array& out, const Array& input, int dim, const Array& index) {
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
  if (out.size() == 0 || out.itemsize == 0) return check_index(index, table.size);

  simplify(axes);
  Size width = take_wide_element(axes, out.itemsize);
  Size columns = strip_columns(axes, table, width);
  Pointers start{out.data, input.data, index.data};
  with_index_type(index.dtype, [&](auto type) {
    with_mover(width, [&](auto move) {
      if (columns != 0)
        return gather_strips<decltype(type)>(out, start, axes, table, move, columns);
      gather_runs<decltype(type)>(start, axes, table, move);
    });
  });
}

}  // namespace stridewise
