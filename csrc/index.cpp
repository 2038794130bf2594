#include "index.h"

#include <algorithm>

#include "index_words.h"
#include "plan.h"

namespace stridewise {
namespace {

// A packed index is prefetched this many bytes ahead.
constexpr Size lead_bytes = 4096;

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
  for_each_block(indices, 0, count, [&](Size first, const Size* values, Size length) {
    for (Size k = 0; k < length; ++k) body(first + k, values[k]);
  });
}

// Loads and checks packed values in one pass, a cache line at a time, and gives each to use(k, v).
// Returns how many it took, which leaves less than a line.
template <class Index, bool Ignores, class Use>
inline Size scan_packed(const Indices& indices, Size count, Use use) {
  constexpr Size per_line = cache_line / size_of<Index>;
  const char* from = indices.data;
  const std::uint64_t replacement = indices.replacement;
  RunningCheck<Ignores> check(indices);
  Size k = 0;
  for (; k + per_line <= count; k += per_line) {
    prefetch(from, k * size_of<Index> + lead_bytes);
#pragma GCC unroll 8
    for (Size j = 0; j < per_line; j += word_lanes) {
      Words values = load_as_words<Index>(from + (k + j) * size_of<Index>);
      Words skipped = check.add(values);
      use(k + j, (values & ~skipped) | (replacement & skipped));
    }
  }
  check.throw_if_bad();
  return k;
}

// The same for all of the values, at any step.
template <class Use>
inline void scan(const Indices given, Size count, Use use) {
  with_locator(given.dtype, given.ignored, [=](auto locator) {
    using Index = typename decltype(locator)::Index;
    constexpr bool ignores = decltype(locator)::ignores;
    Size k = given.step == size_of<Index> ? scan_packed<Index, ignores>(given, count, use) : 0;
    std::uint64_t bad = 0;
    for (; k < count; ++k) {
      Size value = load<Index>(given.data + k * given.step);
      asm("" : "+r"(value));
      Size skipped = -Size(ignores && value == locator.ignored);
      bad |= outside(value, given.limit) & ~skipped;
      use(k, (value & ~skipped) | (given.replacement & skipped));
    }
    if (bad >> 63) throw_bad_index();
  });
}

}  // namespace

void throw_bad_index() { throw std::out_of_range("an index is out of range"); }

void Indices::read(Size first, Size count, Size* __restrict values) const {
  stop_if_interrupted();
  scan(advanced(first * step), count, [=](Size k, auto x) { store(values + k, x); });
}

void Indices::gather(const Size* positions, Size count, Size* values) const {
  with_index_type(dtype, [&, count, data = data, step = step](auto type) {
    for (Size k = 0; k < count; ++k) values[k] = load<decltype(type)>(data + positions[k] * step);
  });
  check_values(values, count, limit);
}

Indices indices_of(const Array& one_dim, Size limit) {
  require(one_dim.ndim == 1, "this index must be 1-D");
  return {one_dim.data, one_dim.strides[0], one_dim.dtype, limit};
}

void check_index(const Array& index, Size limit, Ignored ignored) {
  if (index.size() == 0) return;
  Axes axes = distinct_axes(index);
  Runs runs(axes, index.itemsize);
  runs.for_each(axes.count() * index.itemsize, [&](const Size* offset, Size length) {
    Indices run{index.data + offset[0], runs.along.step[0], index.dtype, limit, ignored};
    scan(run, length, [](Size, auto) {});
  });
}

void sort_index(const Array& index, const Array& offsets, const Array& order, Ignored ignored) {
  for (const Array* result : {&offsets, &order}) {
    require(result->dtype == DType::int64 && result->is_contiguous(), "need contiguous int64");
  }
  Size groups = offsets.size() - 1, entries = index.size();
  require(groups >= 0 && order.size() == entries, "offsets or order has the wrong length");
  Indices indices = indices_of(index, groups).ignoring(ignored);
  Size* sorted = reinterpret_cast<Size*>(order.data);
  Size* starts = reinterpret_cast<Size*>(offsets.data);

  // next[g] goes from group g's count to its start to its end, which is the start of g + 1.
  // Ignored entries are read as -1, and so borrow the first offset.
  Size* next = starts + 1;
  std::fill_n(starts, groups + 1, 0);
  for_each_value(indices, entries, [&](Size, Size group) { ++next[group]; });
  sum_before(next, groups);
  starts[0] = entries - starts[0];
  for_each_value(indices, entries, [&](Size entry, Size group) {
    if (next[group] == entries) throw_bad_index();
    sorted[next[group]++] = entry;
  });
  starts[0] = 0;
}

}  // namespace stridewise
