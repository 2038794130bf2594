// The strided copy. A run that is packed on both sides counts as one wide element. Elements
// narrower than a cache line whose fastest axes differ are transposed; all else is copied run by
// run.
#include "copy.h"

#include "channels.h"
#include "movers.h"
#include "transpose.h"

namespace stridewise {
namespace {

enum Operand { to, from };

void copy_bytes(char* target, const char* source, Size bytes) {
  bool uncached = bypass_pays(bytes, bytes);
  parallel_ranges(bytes, threads_for(bytes), [&](Size begin, Size end) {
    UncachedFence fence(uncached);
    for (Size part; begin < end; begin += part) {
      stop_if_interrupted();
      part = std::min(end - begin, work_between_checks);
      if (uncached) {
        store_uncached(target + begin, source + begin, part);
      } else {
        std::memcpy(target + begin, source + begin, part);
      }
    }
  });
}

// Doubles the filled part until it is long, then repeats that part from cache.
void fill(char* target, const char* element, Size width, Size length) {
  std::memcpy(target, element, width);
  Size bytes = length * width;
  for (Size done = width, part = width; done < bytes; done += part) {
    part = std::min(done < 4096 ? done : part, bytes - done);
    std::memcpy(target + done, target, part);
  }
}

void copy_runs(char* target, const char* source, const Axes& axes, Size width) {
  Runs runs(axes, width, width < 1024 ? fastest_axis(axes, from) : -1);
  Size bytes = axes.count() * width;
  if (runs.along.step[from] == 0 && runs.along.step[to] == width && runs.along.size >= 64) {
    return runs.for_each(bytes, [&](const Size* offset, Size length) {
      fill(target + offset[to], source + offset[from], width, length);
    });
  }
  auto move_runs = [&](auto mover) {
    runs.for_each(bytes, [&](const Size* offset, Size length) {
      auto move = mover;
      char* out = target + offset[to];
      const char* in = source + offset[from];
      Size out_step = runs.along.step[to], in_step = runs.along.step[from];
      if (move.width < 32) return move_run(out, out_step, in, in_step, length, move);
#pragma GCC unroll 4
      for (Size k = 0; k < length; ++k) {
        prefetch_bytes(in, (k + 8) * in_step, std::min<Size>(move.width, 512));
        move(out + k * out_step, in + k * in_step);
      }
    });
  };
  runs.uncached =
      moves_uncached(target, axes, runs.along, width, distinct_positions(axes, from) * width);
  runs.uncached ? move_runs(MoveUncached{width}) : with_mover(width, move_runs);
}

}  // namespace

void copy(char* target, const char* source, Axes axes, Size itemsize) {
  if (itemsize == 0 || axes.count() == 0) return;
  simplify(axes);
  Size width = take_wide_element(axes, itemsize);
  if (axes.empty()) return copy_bytes(target, source, width);
  if (try_channels(target, source, axes, width)) return;
  if (!try_transpose(target, source, axes, width)) copy_runs(target, source, axes, width);
}

void copy(const Array& target, const Array& source) {
  require(target.ndim == source.ndim && target.itemsize == source.itemsize, "copy: mismatch");
  Axes axes;
  for (int d = 0; d < target.ndim; ++d) {
    require(target.shape[d] == source.shape[d], "copy: shapes differ");
    axes.push_back({target.shape[d], {target.strides[d], source.strides[d]}});
  }
  copy(target.data, source.data, axes, target.itemsize);
}

}  // namespace stridewise
