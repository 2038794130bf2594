// Loops, as the planner handles them.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

#include "array.h"

namespace stridewise {

constexpr int max_operands = 8;
using Offsets = std::array<Size, max_operands>;

// One loop: its trip count, and how many bytes each operand moves per trip.
struct Axis {
  Size size;
  Offsets step;
};

// Nested loops, innermost first. They live on the stack, so that planning cannot run out of memory.
class Axes {
 public:
  static constexpr int capacity = max_dims + 2;  // cutting an axis into stretches adds a loop

  Axes() {}
  Axes(std::initializer_list<Axis> axes) { append(axes); }
  Axes(const Axes& other) { append(other); }
  Axes& operator=(const Axes&) = delete;

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Axis* begin() { return axes_; }
  Axis* end() { return axes_ + size_; }
  const Axis* begin() const { return axes_; }
  const Axis* end() const { return axes_ + size_; }
  Axis& operator[](int a) { return axes_[a]; }
  const Axis& operator[](int a) const { return axes_[a]; }

  void push_back(Axis axis) { insert(size_, axis); }

  void insert(int a, Axis axis) {
    require(size_ < capacity, "too many loops");
    for (int moved = size_++; moved > a; --moved) axes_[moved] = axes_[moved - 1];
    axes_[a] = axis;
  }

  // Removes an axis and returns it. One that is not there comes back with size 1.
  Axis take(int a) {
    if (a < 0 || a >= size_) return {1, {}};
    Axis axis = axes_[a];
    for (--size_; a < size_; ++a) axes_[a] = axes_[a + 1];
    return axis;
  }

  // The number of trips through the innermost loop's body.
  Size count() const {
    Size total = 1;
    for (const Axis& axis : *this) total *= axis.size;
    return total;
  }

 private:
  template <class Range>
  void append(const Range& axes) {
    for (const Axis& axis : axes) push_back(axis);
  }

  int size_ = 0;
  Axis axes_[capacity];
};

// Steps through nested loops like an odometer. After the last position it wraps to the first.
class Cursor {
 public:
  Cursor(const Axes& axes, Size position) : axes_(axes) {
    for (int a = 0; a < axes.size(); ++a) {
      at_[a] = position % axes[a].size;
      position /= axes[a].size;
      for (int o = 0; o < max_operands; ++o) offset[o] += at_[a] * axes[a].step[o];
    }
  }

  void next() {
    for (int a = 0; a < axes_.size(); ++a) {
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
  const Axes& axes_;
  Size at_[Axes::capacity];
};

}  // namespace stridewise
