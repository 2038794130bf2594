// Copies whose two sides are packed along different axes.
//
// The copy is seen as a stack of matrices. A matrix's rows are packed in the source and its columns
// in the target. Each may span several axes, so that short axes still make long reads and writes.
// A tile of it is transposed in registers into a padded buffer, whose lines are then written out in
// sequence. Without the buffer, a power-of-two stride would put a whole tile in one cache set.
#include "transpose.h"

#include "movers.h"
#include "shuffles.h"

namespace stridewise {
namespace {

enum Operand { to, from };

// Axes are chained until a row and a column are this long, in bytes.
constexpr Size long_row = 512, long_column = 1024;
constexpr Size max_tile_side = 512, max_tile_breadth = 256;
constexpr Size rows_ahead = 16;
// A square may reach this many lines past a tile's last.
constexpr Size overhang = 16;

// A copy within a piece of another kernel must not allocate, so its tiles fit this much stack.
constexpr Size stack_buffer_bytes = 128 << 10;

// Transposes a square of 16 bytes a side.
template <class T>
inline void transpose_square(char* out, Size pitch, const char* const* rows, Size offset) {
  constexpr int lanes = 16 / sizeof(T);
  Vector<T, 16> square[lanes];
#pragma GCC unroll 16
  for (int r = 0; r < lanes; ++r) square[r] = load<Vector<T, 16>>(rows[r] + offset);
  transpose_registers<lanes>(square);
#pragma GCC unroll 16
  for (int r = 0; r < lanes; ++r) store(out + r * pitch, square[r]);
}

// buffer[c][r] = rows[r][c]. `rows` goes on for rows_ahead more, which are only prefetched. Squares
// may overhang a ragged edge: the buffer has room, and nothing is read from `source_end` on.
template <class Move>
void transpose_tile(char* buffer, Size pitch, const char* const* rows, Size height, Size breadth,
                    const char* source_end, Size width) {
  const Move move = mover<Move>(width);
  Size row_bytes = breadth * move.width;
  auto one_by_one = [&](Size r) {
    const char* row = rows[r];
    char* out = buffer + r * move.width;
#pragma GCC unroll 4
    for (Size c = 0; c < breadth; ++c) move(out + c * pitch, row + c * move.width);
  };
  constexpr Size word = word_width<Move>, lanes = word ? 16 / word : 1;
  for (Size r = 0; r < height; r += lanes) {
    const char* band[lanes];
    bool inside = word != 0;
    for (Size k = 0; k < lanes; ++k) {
      band[k] = rows[std::min(r + k, height - 1)];
      inside &= source_end - band[k] >= row_bytes + 15;
      if (row_bytes >= 32)
        prefetch_bytes(rows[std::min(r + k, height - 1) + rows_ahead], 0, row_bytes);
    }
    if (!inside) {
      for (Size k = r; k < std::min(r + lanes, height); ++k) one_by_one(k);
    } else if constexpr (word != 0) {
      for (Size c = 0; c < breadth; c += lanes) {
        transpose_square<Word<word>>(buffer + c * pitch + r * word, pitch, band, c * word);
      }
    }
  }
}

using TransposeTile = decltype(&transpose_tile<MoveLong>);

// Moves into `chain` the axis that keeps it packed in an operand, if there is one.
bool extend(Axes& chain, Axes& axes, Operand operand, Size width) {
  for (int a = 0; a < axes.size(); ++a) {
    if (axes[a].step[operand] == chain.count() * width) {
      chain.push_back(axes.take(a));
      return true;
    }
  }
  return false;
}

// The longest side up to `bytes` that cuts `size` into nearly equal parts, each a whole number of
// cache lines where it can be.
Size tile_side(Size size, Size bytes, Size width) {
  Size longest = std::clamp<Size>(bytes / width, 16, max_tile_side);
  return std::min(size, ceil_div(ceil_div(size, ceil_div(size, longest)), 16) * 16);
}

// `down` runs down a column, packed in the target; `across` runs along a row, packed in the source.
[[gnu::noinline]] void transpose_tiles(char* target, const char* source, const Axes& down,
                                       const Axes& across, const Axes& stack, Size width) {
  TransposeTile transpose = nullptr;
  with_mover(width, [&](auto move) { transpose = transpose_tile<decltype(move)>; });
  Size all_rows = down.count(), all_columns = across.count();
  Size tall = tile_side(all_rows, 2 * long_column, width);
  // The lower a tile, the broader, so that the buffer stays within the core's own cache.
  Size row_bytes = 2 * settings.cache / (tall * std::max<Size>(width, 4));
  Size broad = tile_side(all_columns, std::min(row_bytes, max_tile_breadth * width), width);
  Size pitch = (ceil_div(tall * width, cache_line) | 1) * cache_line;
  const bool on_stack = is_inside_piece();
  if (on_stack) broad = std::min(broad, (stack_buffer_bytes / pitch - overhang) / 16 * 16);

  const char* source_end = source + width;
  for (const Axes* axes : {&down, &across, &stack}) {
    for (const Axis& axis : *axes)
      source_end += (axis.size - 1) * std::max<Size>(axis.step[from], 0);
  }

  enum { first_row = 2, first_column };
  Axes tiles = stack;
  tiles.push_back({ceil_div(all_rows, tall), {tall * width, 0, tall}});
  tiles.push_back({ceil_div(all_columns, broad), {0, broad * width, 0, broad}});
  // Visit tiles in the target's order, so that fresh pages are filled while they are in cache.
  auto reach = [&](const Axis& axis) {
    return std::abs(axis.step[first_column] ? broad * across[0].step[to] : axis.step[to]);
  };
  std::sort(tiles.begin(), tiles.end(), [&](auto& a, auto& b) { return reach(a) < reach(b); });

  const Size all_bytes = stack.count() * all_rows * all_columns * width;
  int threads = threads_for(2 * all_bytes);
  // Short columns can bypass the cache only if each takes up where the one before it ends.
  bool whole_units = tall == all_rows && across[0].step[to] == tall * width &&
                     is_aligned(target, across, tall * width) &&
                     is_aligned(target, stack, tall * width);
  bool uncached =
      bypass_pays(all_bytes, all_bytes) && (tall * width >= shortest_uncached_run || whole_units);
  alignas(cache_line) char stack_buffer[stack_buffer_bytes];
  PerThread<Scratch<char>> buffers(on_stack ? 0 : threads, (broad + overhang) * pitch);
  parallel_ranges(tiles.count(), threads, [&](Size begin, Size end) {
    char* buffer = on_stack ? stack_buffer : buffers.local().data();
    const char* rows[max_tile_side + rows_ahead];
    auto list_rows = [&](const Offsets& tile, const char** list, Size length) {
      walk(
          down, from, tile[first_row], length,
          [list, corner = source + tile[from]](Size r, Size offset) { list[r] = corner + offset; });
    };
    UncachedFence fence(uncached);
    Cursor cursor(tiles, begin);
    for (Size t = begin; t < end; ++t) {
      stop_if_interrupted();
      Offsets tile = cursor.offset;
      cursor.next();
      Size height = std::min(tall, all_rows - tile[first_row]);
      Size breadth = std::min(broad, all_columns - tile[first_column]);
      list_rows(tile, rows, height);
      list_rows(cursor.offset, rows + height, rows_ahead);
      transpose(buffer, pitch, rows, height, breadth, source_end, width);
      auto write_lines = [&, corner = target + tile[to]](auto move_line) {
        walk(across, to, tile[first_column], breadth,
             [=](Size c, Size offset) { move_line(corner + offset, buffer + c * pitch); });
      };
      const Size bytes = height * width;
      if (!uncached) {
        with_mover(bytes, write_lines);
      } else if (whole_units) {
        write_lines(MoveUncached{bytes});
      } else {
        write_lines([bytes](char* out, const char* in) { store_uncached(out, in, bytes); });
      }
    }
  });
}

}  // namespace

bool try_transpose(char* target, const char* source, Axes axes, Size width) {
  if (width >= cache_line || axes.size() < 2) return false;
  Axes down, across;
  if (!extend(down, axes, to, width) || !extend(across, axes, from, width)) return false;
  auto grow_down = [&] {
    return down.count() * width < long_column && extend(down, axes, to, width);
  };
  auto grow_across = [&] {
    return across.count() * width < long_row && extend(across, axes, from, width);
  };
  while (down.count() <= across.count() ? grow_down() || grow_across()
                                        : grow_across() || grow_down()) {
  }
  if (down.count() < 5 || across.count() < 8 || down.count() * across.count() < 256) return false;
  try {
    transpose_tiles(target, source, down, across, axes, width);
    return true;
  } catch (const std::bad_alloc&) {
    return false;  // a copy must not fail: its kernel may have written to the target already
  }
}

}  // namespace stridewise
