// The loop planner: turns the shapes and strides of a kernel's operands into few, long loops.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "array.h"
#include "pool.h"

namespace stridewise {

constexpr int max_operands = 8;
using Offsets = std::array<Size, max_operands>;

// One loop: its trip count, and how many bytes each operand moves per trip.
struct Axis {
  Size size = 1;
  Offsets step{};
};

// Nested loops, innermost first.
using Axes = std::vector<Axis>;

// Drops unit axes, sorts by operand 0's step, and merges axes that are adjacent in every operand.
// Copying float32 NCHW [8,3,4,5] to NHWC, with steps given as (target, source):
//   8 (240,240)  4 (60,20)  5 (12,4)  3 (4,80)   becomes   3 (4,80)  20 (12,4)  8 (240,240)
void simplify(Axes& axes);

Size count(const Axes& axes);

// Removes axes[which] and returns it. An axis that is not there comes back with size 1.
Axis take_axis(Axes& axes, int which);

// The axis along which an operand moves least without standing still, or -1.
int fastest_axis(const Axes& axes, int operand);

// If the innermost axis is packed in operands 0 and 1 and the rest stand still along it, removes it
// and returns its bytes: the whole run counts as one wide element. Otherwise returns itemsize.
Size take_wide_element(Axes& axes, Size itemsize);

// Steps through nested loops like an odometer. After the last position it wraps to the first.
class Cursor {
 public:
  Cursor(const Axes& axes, Size position);

  void next() {
    for (int a = 0; a < depth_; ++a) {
      const Axis& axis = axes_[a];
      if (++at_[a] < axis.size) {
        for (int o = 0; o < max_operands; ++o) offset[o] += axis.step[o];
        return;
      }
      at_[a] = 0;
      for (int o = 0; o < max_operands; ++o) offset[o] -= axis.step[o] * (axis.size - 1);
    }
  }

  Offsets offset{};

 private:
  const Axis* axes_;
  int depth_;
  Size at_[max_dims + 2];
};

// A kernel's loops as one inner run, short enough to share among threads, and the loops around it.
// When the innermost axes are too short to be worth a loop, a longer axis runs inside them, in
// stretches that stay in cache. So does the innermost axis when a `partner` axis is named, which
// tiles the two. Runs use the last operand's steps for themselves.
struct Runs {
  Runs(Axes axes, Size width, int partner = -1);

  // Calls body(offsets, length) for every run of a job that moves this many bytes.
  template <class Body>
  void for_each(Size bytes, const Body& body) const {
    parallel_ranges(count(around), threads_for(bytes), [&](Size begin, Size end) {
      Cursor cursor(around, begin);
      for (Size run = begin; run < end; ++run, cursor.next()) {
        body(cursor.offset.data(), std::min(longest, along.size - cursor.offset.back()));
      }
    });
  }

  Axis along;
  Size longest;
  Axes around;
};

// The loop over an axis in stretches of `length`. Its last operand counts each stretch's start.
Axis stretches_of(const Axis& axis, Size length);

}  // namespace stridewise
