#include "flatten.h"

#include "index.h"
#include "plan.h"

namespace stridewise {
namespace {

// The slots are the first operand of a pass, and the last is the runs' own.
constexpr int parts_at_once = max_operands - 2;

// This many slots take every part of a pass before the next do, so that they stay in cache.
constexpr Size slots_at_once = 512;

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

// Adds a part's share to a run of slots. The first part starts them from `first`.
template <bool Starts>
void add_part(char* out, Size out_step, const IndexPart& part, const char* index, Size index_step,
              Size length, Size first) {
  with_locator(part.index.dtype, part.ignored, [&](auto locator) {
    auto add = [&](auto spacing) {
      for_each_position(
          locator, index, index_step, length, part.size,
          [=, step = part.step](Size k, std::uint64_t position, std::uint64_t skipped) {
            Size held = Starts ? first : load<Size>(out + k * spacing);
            skipped |= -std::uint64_t(held < 0);  // by an earlier part
            store(out + k * spacing, (held + position * step) | skipped);
          });
    };
    out_step == size_of<Size> ? add(std::integral_constant<Size, size_of<Size>>{}) : add(out_step);
  });
}

// One pass over the slots, for `count` parts.
void add_parts(const Array& slots, const IndexPart* parts, int count, bool starts, Size first) {
  Axes axes;
  for (int d = 0; d < slots.ndim; ++d) {
    Axis axis{slots.shape[d], {slots.strides[d]}};
    for (int p = 0; p < count; ++p) axis.step[1 + p] = parts[p].index.strides[d];
    axes.push_back(axis);
  }
  simplify(axes);
  Runs runs(axes, slots.itemsize);
  const Offsets& step = runs.along.step;
  runs.for_each(axes.count() * (1 + count) * slots.itemsize, [&](const Size* offset, Size length) {
    for (Size done = 0; done < length; done += slots_at_once) {
      for (int p = 0; p < count; ++p) {
        const char* index = parts[p].index.data + offset[1 + p] + done * step[1 + p];
        auto add = starts && p == 0 ? add_part<true> : add_part<false>;
        add(slots.data + offset[0] + done * step[0], step[0], parts[p], index, step[1 + p],
            std::min(slots_at_once, length - done), first);
      }
    }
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
  }
  for (int p = 0, count = int(parts.size()); p < count && slots.size() != 0; p += parts_at_once) {
    add_parts(slots, &parts[p], std::min(parts_at_once, count - p), p == 0, first);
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
