#include "plan.h"

#include <cstdlib>

namespace stridewise {
namespace {

bool continues(const Axis& inner, const Axis& outer) {
  for (int o = 0; o < max_operands; ++o) {
    if (outer.step[o] != inner.step[o] * inner.size) return false;
  }
  return true;
}

// The first axis long enough to pay for entering a loop, unless too much lies inside it.
int first_long_axis(const Axes& axes, Size width, Size shortest) {
  Size inside = width;
  for (int a = 0; a < axes.size() && inside <= 256; inside *= axes[a++].size) {
    if (axes[a].size >= shortest) return a;
  }
  return 0;
}

}  // namespace

void simplify(Axes& axes) {
  for (int a = axes.size() - 1; a >= 0; --a) {
    if (axes[a].size == 1) axes.take(a);
  }
  std::sort(axes.begin(), axes.end(),
            [](const Axis& a, const Axis& b) { return std::abs(a.step[0]) < std::abs(b.step[0]); });
  for (int a = axes.size() - 1; a > 0; --a) {
    if (continues(axes[a - 1], axes[a])) axes[a - 1].size *= axes.take(a).size;
  }
}

int fastest_axis(const Axes& axes, int operand) {
  int best = -1;
  for (int a = 0; a < axes.size(); ++a) {
    Size step = std::abs(axes[a].step[operand]);
    if (step != 0 && (best < 0 || step < std::abs(axes[best].step[operand]))) best = a;
  }
  return best;
}

Axes distinct_axes(const Array& array) {
  Axes axes;
  for (int d = 0; d < array.ndim; ++d) {
    if (array.strides[d] != 0) axes.push_back({array.shape[d], {array.strides[d]}});
  }
  simplify(axes);
  return axes;
}

Size distinct_positions(const Axes& axes, int operand) {
  Size count = 1;
  for (const Axis& axis : axes) count *= axis.step[operand] == 0 ? 1 : axis.size;
  return count;
}

Size take_wide_element(Axes& axes, Size itemsize) {
  bool packed = !axes.empty() && axes[0].step == Offsets{itemsize, itemsize};
  return packed ? itemsize * axes.take(0).size : itemsize;
}

Axis stretches_of(const Axis& axis, Size length) {
  Axis stretches{ceil_div(axis.size, length), axis.step};
  for (Size& step : stretches.step) step *= length;
  stretches.step.back() = length;
  return stretches;
}

Runs::Runs(const Axes& axes, Size width, int partner, Size shortest) : around(axes) {
  int inner = first_long_axis(around, width, shortest);
  int inside = inner;  // how many loops go around each stretch before the next stretch starts
  if (partner > inner) {
    around.insert(inner + 1, around.take(partner));
    ++inside;
  }
  along = around.take(inner);
  Size spacing = std::max(width, std::abs(along.step[0]));
  longest = inside == 0 ? ceil_div(settings.grain / 8 + 1, spacing)
                        : std::max<Size>(32, (8 << 10) / spacing);
  if (partner > inner) longest = std::min<Size>(longest, 128);
  if (longest < along.size) around.insert(inside, stretches_of(along, longest));
}

}  // namespace stridewise
