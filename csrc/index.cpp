#include "index.h"

#include <algorithm>

#include "plan.h"

namespace stridewise {
namespace {

constexpr Size block = 256;

// The sign bit is set if the value is negative or not below the limit. No branch, so it vectorises.
inline std::uint64_t outside(Size value, Size limit) {
  return std::uint64_t(value) | (std::uint64_t(limit) - 1 - std::uint64_t(value));
}

void check_values(const Size* values, Size count, Size limit) {
  std::uint64_t bad = 0;
  for (Size k = 0; k < count; ++k) bad |= outside(values[k], limit);
  if (bad >> 63) throw_bad_index();
}

template <class Body>
void for_each_value(const Indices& indices, Size count, Body&& body) {
  Size values[block];
  for (Size first = 0; first < count; first += block) {
    Size length = std::min(block, count - first);
    indices.read(first, length, values);
    for (Size k = 0; k < length; ++k) body(first + k, values[k]);
  }
}

}  // namespace

void throw_bad_index() { throw std::out_of_range("an index is out of range"); }

void Indices::read(Size first, Size count, Size* __restrict values) const {
  const char* from = data + first * step;
  with_index_type(dtype, [&, count, step = step](auto type) {
    using Index = decltype(type);
    if (step == size_of<Index>) {
      prefetch_bytes(from, 2 * count * step, count * step);
      for (Size k = 0; k < count; ++k) values[k] = load<Index>(from + k * size_of<Index>);
    } else {
      for (Size k = 0; k < count; ++k) values[k] = load<Index>(from + k * step);
    }
  });
  check_values(values, count, limit);
}

void Indices::pick(const Size* positions, Size count, Size* values) const {
  with_index_type(dtype, [&, count, data = data, step = step](auto type) {
    for (Size k = 0; k < count; ++k) values[k] = load<decltype(type)>(data + positions[k] * step);
  });
  check_values(values, count, limit);
}

Indices indices_of(const Array& one_dim, Size limit) {
  require(one_dim.ndim == 1, "this index must be 1-D");
  return {one_dim.data, one_dim.strides[0], one_dim.dtype, limit};
}

void check_index(const Array& index, Size limit) {
  if (index.size() == 0) return;
  Axes axes;
  for (int d = 0; d < index.ndim; ++d) {
    if (index.strides[d] != 0) axes.push_back({index.shape[d], {index.strides[d]}});
  }
  simplify(axes);
  Runs runs(axes, index.itemsize);
  runs.for_each(axes.count() * index.itemsize, [&](const Size* offset, Size length) {
    Indices run{index.data + offset[0], runs.along.step[0], index.dtype, limit};
    for_each_value(run, length, [](Size, Size) {});
  });
}

void sort_index(const Array& index, const Array& offsets, const Array& order) {
  for (const Array* result : {&offsets, &order}) {
    require(result->dtype == DType::int64 && result->is_contiguous(), "need contiguous int64");
  }
  Size groups = offsets.size() - 1, entries = index.size();
  require(groups >= 0 && order.size() == entries, "offsets or order has the wrong length");
  Indices indices = indices_of(index, groups);
  Size* sorted = reinterpret_cast<Size*>(order.data);
  Size* starts = reinterpret_cast<Size*>(offsets.data);

  // next[g] goes from group g's count to its start to its end, which is the start of g + 1.
  Size* next = starts + 1;
  std::fill_n(starts, groups + 1, 0);
  for_each_value(indices, entries, [&](Size, Size group) { ++next[group]; });
  sum_before(next, groups);
  for_each_value(indices, entries, [&](Size entry, Size group) {
    if (next[group] == entries) throw_bad_index();
    sorted[next[group]++] = entry;
  });
}

}  // namespace stridewise
