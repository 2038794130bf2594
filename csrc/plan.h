// The loop planner: turns the shapes and strides of a kernel's operands into few, long loops.
#pragma once

#include "axes.h"
#include "pool.h"
#include "uncached.h"

namespace stridewise {

// Drops unit axes, sorts by operand 0's step, and merges axes that are adjacent in every operand.
// Copying float32 NCHW [8,3,4,5] to NHWC, with steps given as (target, source):
//   8 (240,240)  4 (60,20)  5 (12,4)  3 (4,80)   becomes   3 (4,80)  20 (12,4)  8 (240,240)
void simplify(Axes& axes);

// The axis along which an operand moves least without standing still, or -1.
int fastest_axis(const Axes& axes, int operand);

// Simplified loops over one array, leaving out the axes along which its stride is 0.
Axes distinct_axes(const Array& array);

// How many positions an operand takes in the loops, leaving out those along which its stride is 0.
Size distinct_positions(const Axes& axes, int operand);

// If the innermost axis is packed in operands 0 and 1 and the rest stand still along it, removes it
// and returns its bytes: the whole run counts as one wide element. Otherwise returns itemsize.
Size take_wide_element(Axes& axes, Size itemsize);

// A kernel's loops as one inner run, short enough to share among threads, and the loops around it.
// When the innermost axes are too short to be worth a loop, a longer axis runs inside them, in
// stretches that stay in cache. So does the innermost axis when a `partner` axis is named, which
// tiles the two. Runs use the last operand's steps for themselves.
struct Runs {
  Runs(const Axes& axes, Size width, int partner = -1, Size shortest = 12);

  // Calls body(offsets, length) for every run of a job that moves this many bytes.
  template <class Body>
  void for_each(Size bytes, const Body& body) const {
    parallel_ranges(around.count(), threads_for(bytes), [&](Size begin, Size end) {
      UncachedFence fence(uncached);
      Cursor cursor(around, begin);
      for (Size run = begin; run < end; ++run, cursor.next()) {
        stop_if_interrupted();
        body(cursor.offset.data(), std::min(longest, along.size - cursor.offset.back()));
      }
    });
  }

  Axis along;
  Size longest;
  Axes around;
  bool uncached = false;  // to be set if the body makes uncached stores
};

// Calls body(k, offset) with one operand's offset at each of `count` positions from `first` on.
template <class Body>
inline void walk(const Axes& axes, int operand, Size first, Size count, Body body) {
  const Size size = axes[0].size, step = axes[0].step[operand];
  for (Size k = 0; k < count;) {
    Size position = (first + k) / size, at = (first + k) % size, offset = at * step;
    for (int a = 1; a < axes.size() && position != 0; position /= axes[a++].size) {
      offset += position % axes[a].size * axes[a].step[operand];
    }
    for (Size end = std::min(count, k + size - at); k < end; ++k, offset += step) body(k, offset);
  }
}

// The loop over an axis in stretches of `length`. Its last operand counts each stretch's start.
Axis stretches_of(const Axis& axis, Size length);

}  // namespace stridewise
