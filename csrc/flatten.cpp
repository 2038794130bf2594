#include "flatten.h"

#include "index.h"
#include "plan.h"

namespace stridewise {
namespace {

enum Operand { to, by };

// Calls use(k, position, skipped) for a run of an index, with no branch, so that the loop
// vectorises. `skipped` has all its bits set for an ignored value. The positions are only good if
// it does not then throw.
template <class L, class Use>
inline void for_each_position(L locator, const char* index, Size step, Size length, Size size,
                              Use use) {
  using Index = typename L::Index;
  std::uint64_t outside = 0;
  auto loop = [&](auto index_step) {
    for (Size k = 0; k < length; ++k) {
      Size value = load<Index>(index + k * index_step);
      std::uint64_t position = std::uint64_t(value) + (value < 0 ? size : 0);
      std::uint64_t skipped = -std::uint64_t(L::ignores && value == locator.ignored);
      outside |= (position | (std::uint64_t(size) - 1 - position)) & ~skipped;  // sets the sign bit
      use(k, position, skipped);
    }
  };
  step == size_of<Index> ? loop(std::integral_constant<Size, size_of<Index>>{}) : loop(step);
  if (outside >> 63) throw_bad_index();
}

template <bool Starts, class L>
void add_part(L locator, const Array& slots, const IndexPart& part, Size first) {
  Axes axes;
  for (int d = 0; d < slots.ndim; ++d) {
    axes.push_back({slots.shape[d], {slots.strides[d], part.index.strides[d]}});
  }
  simplify(axes);
  Runs runs(axes, slots.itemsize);
  runs.for_each(axes.count() * 2 * slots.itemsize, [&](const Size* offset, Size length) {
    auto add = [&](auto out_step) {
      char* out = slots.data + offset[to];
      for_each_position(
          locator, part.index.data + offset[by], runs.along.step[by], length, part.size,
          [=, step = part.step](Size k, std::uint64_t position, std::uint64_t skipped) {
            Size held = Starts ? first : load<Size>(out + k * out_step);
            skipped |= -std::uint64_t(held < 0);  // by an earlier part
            store(out + k * out_step, (held + position * step) | skipped);
          });
    };
    Size out_step = runs.along.step[to];
    out_step == size_of<Size> ? add(std::integral_constant<Size, size_of<Size>>{}) : add(out_step);
  });
}

}  // namespace

void flatten_indices(const Array& slots, const std::vector<IndexPart>& parts, Size first) {
  require(slots.dtype == DType::int64 && (!parts.empty() || slots.ndim == 0), "flatten: mismatch");
  if (parts.empty()) return store(slots.data, first);
  for (const IndexPart& part : parts) {
    require(part.index.ndim == slots.ndim &&
                std::equal(slots.shape, slots.shape + slots.ndim, part.index.shape),
            "flatten: shapes differ");
    if (slots.size() == 0) continue;
    with_locator(part.index.dtype, part.ignored, [&](auto locator) {
      &part == &parts[0] ? add_part<true>(locator, slots, part, first)
                         : add_part<false>(locator, slots, part, first);
    });
  }
}

void check_wrapping_index(const Array& index, Size size, Ignored ignored) {
  if (index.size() == 0) return;
  Axes axes = distinct_axes(index);
  Runs runs(axes, index.itemsize);
  with_locator(index.dtype, ignored, [&](auto locator) {
    runs.for_each(axes.count() * index.itemsize, [&](const Size* offset, Size length) {
      for_each_position(locator, index.data + offset[0], runs.along.step[0], length, size,
                        [](Size, std::uint64_t, std::uint64_t) {});
    });
  });
}

}  // namespace stridewise
