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
int first_long_axis(const Axes& axes, Size width) {
  Size inside = width;
  for (int a = 0; a < int(axes.size()) && inside <= 256; inside *= axes[a++].size) {
    if (axes[a].size >= 12) return a;
  }
  return 0;
}

}  // namespace

void simplify(Axes& axes) {
  auto is_unit = [](const Axis& axis) { return axis.size == 1; };
  axes.erase(std::remove_if(axes.begin(), axes.end(), is_unit), axes.end());
  std::sort(axes.begin(), axes.end(),
            [](const Axis& a, const Axis& b) { return std::abs(a.step[0]) < std::abs(b.step[0]); });
  for (int a = int(axes.size()) - 1; a > 0; --a) {
    if (continues(axes[a - 1], axes[a])) axes[a - 1].size *= take_axis(axes, a).size;
  }
}

Size count(const Axes& axes) {
  Size total = 1;
  for (const Axis& axis : axes) total *= axis.size;
  return total;
}

Axis take_axis(Axes& axes, int which) {
  if (which < 0 || which >= int(axes.size())) return {};
  Axis axis = axes[which];
  axes.erase(axes.begin() + which);
  return axis;
}

int fastest_axis(const Axes& axes, int operand) {
  int best = -1;
  for (int a = 0; a < int(axes.size()); ++a) {
    Size step = std::abs(axes[a].step[operand]);
    if (step != 0 && (best < 0 || step < std::abs(axes[best].step[operand]))) best = a;
  }
  return best;
}

Size take_wide_element(Axes& axes, Size itemsize) {
  bool packed = !axes.empty() && axes[0].step == Offsets{itemsize, itemsize};
  return packed ? itemsize * take_axis(axes, 0).size : itemsize;
}

Axis stretches_of(const Axis& axis, Size length) {
  Axis stretches{ceil_div(axis.size, length), axis.step};
  for (Size& step : stretches.step) step *= length;
  stretches.step.back() = length;
  return stretches;
}

Cursor::Cursor(const Axes& axes, Size position) : axes_(axes.data()), depth_(int(axes.size())) {
  for (int a = 0; a < depth_; ++a) {
    at_[a] = position % axes[a].size;
    position /= axes[a].size;
    for (int o = 0; o < max_operands; ++o) offset[o] += at_[a] * axes[a].step[o];
  }
}

Runs::Runs(Axes axes, Size width, int partner) : around(std::move(axes)) {
  int inner = first_long_axis(around, width);
  int inside = inner;  // how many loops go around each stretch before the next stretch starts
  if (partner > inner) {
    std::rotate(&around[inner + 1], &around[partner], &around[partner] + 1);
    ++inside;
  }
  along = take_axis(around, inner);
  Size spacing = std::max(width, std::abs(along.step[0]));
  longest = std::max<Size>(1, (inside == 0 ? settings.grain / 8 : 8 << 10) / spacing);
  if (partner > inner) longest = std::min<Size>(longest, 128);
  if (longest < along.size) around.insert(around.begin() + inside, stretches_of(along, longest));
}

}  // namespace stridewise
