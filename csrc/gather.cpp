// Gather and index_select. A packed row that shares one index counts as one wide element.
//
// Elements are loaded one by one in the output's order, since gather instructions are no faster on
// most processors. A large table is prefetched pick by pick. Along a leading dim, a narrow strip of
// its columns is packed into a buffer that stays in cache.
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

// Prefetches `ahead` picks in advance, for the first `foreseen` picks. The steps may be constants.
template <class Index, class Move, class Steps>
inline void pick_run(Pointers at, Steps step, Size length, Size limit, Move move, Size ahead,
                     Size foreseen) {
  auto pick = [&](Size k) {
    Size row = checked<Index>(at.index + k * step.index, limit);
    move(at.out + k * step.out, at.in + k * step.in + row * step.row);
  };
  Size k = 0;
  for (; k < foreseen; ++k) {
    std::uint64_t later = load<Index>(at.index + (k + ahead) * step.index);
    later = later * step.row + (k + ahead) * step.in;
    move.width <= 8 ? prefetch(at.in, later)
                    : prefetch_bytes(at.in, later, std::min<Size>(move.width, 512));
    pick(k);
  }
#pragma GCC unroll 4
  for (; k < length; ++k) pick(k);
}

struct AnySteps {
  Size out, in, index, row;
};

template <class Index, Size Width>
struct PackedSteps {
  static constexpr Size out = Width, in = 0, index = sizeof(Index), row = Width;
};

template <class Index, class Move>
inline void gather_run(Pointers at, const Offsets& step, Size length, Table table, Move move,
                       Size ahead = 0, Size foreseen = 0) {
  if constexpr (constexpr Size word = word_width<Move>; word != 0) {
    if (step[to] == word && step[from] == 0 && step[by] == size_of<Index> && table.step == word) {
      return pick_run<Index>(at, PackedSteps<Index, word>{}, length, table.size, move, ahead,
                             foreseen);
    }
  }
  AnySteps steps{step[to], step[from], step[by], table.step};
  pick_run<Index>(at, steps, length, table.size, move, ahead, foreseen);
}

template <class Index, class Move>
void gather_runs(Pointers start, const Axes& axes, Table table, Move move) {
  bool far = table.size * std::abs(table.step) > settings.cache;
  // Prefetching needs runs much longer than its lead.
  Runs runs(axes, move.width, -1, far && !axes.empty() && axes[0].step[by] != 0 ? 128 : 12);
  // A run that picks from one small table, or sweeps through neighbouring ones, needs no help.
  bool near = !far && std::abs(runs.along.step[from]) <= cache_line;
  Size ahead = near ? 0 : std::clamp<Size>(4096 / move.width, 4, 64);
  Size bytes = axes.count() * (move.width + size_of<Index>);
  runs.for_each(bytes, [&](const Size* offset, Size length) {
    Pointers at = start.advanced(offset);
    Size left = runs.along.size - offset[max_operands - 1];
    gather_run<Index>(at, runs.along.step, length, table, move, ahead,
                      ahead ? std::min(length, left - ahead) : 0);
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
  return columns * table.size * width <= settings.shared_cache / 2 ? columns : 0;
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
          gather_run<Index>(at, step, length, packed, move);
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
