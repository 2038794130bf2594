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
  // Ignored entries are read as one more group, after the last.
  const Indices indices = indices_of(index, groups).ignoring(ignored, groups);
  Size* sorted = reinterpret_cast<Size*>(order.data);
  Size* starts = reinterpret_cast<Size*>(offsets.data);

  // Each thread sorts a stretch of the entries. Its next[g] goes from its count of group g to the
  // place of its next entry in that group. The first thread uses `starts` for that.
  const Size slots = groups + 1;
  const int threads = threads_for(entries * 32);
  const Size parts = std::clamp<Size>(entries / (2 * slots), 1, threads);
  Scratch<Size> tables((parts - 1) * slots);
  auto next_of = [&](Size part) { return part ? tables.data() + (part - 1) * slots : starts; };
  auto for_each_stretch = [&](auto body) {
    parallel_each(parts, threads, [&](Size part) {
      for_each_block(indices, entries / parts * part,
                     part + 1 < parts ? entries / parts * (part + 1) : entries,
                     [=, next = next_of(part)](Size first, Size* group, Size count) {
                       if (is_far(slots * size_of<Size>)) {
                         for (Size k = 0; k < count; ++k) prefetch(next + group[k]);
                       }
                       body(next, first, group, count);
                     });
    });
  };

  parallel_each(parts, threads, [&](Size part) { std::fill_n(next_of(part), slots, 0); });
  for_each_stretch([](Size* next, Size, const Size* group, Size count) {
    for (Size k = 0; k < count; ++k) ++next[group[k]];
  });
  for (Size group = 0, total = 0; group < slots; ++group) {
    for (Size part = 0; part < parts; ++part) total += std::exchange(next_of(part)[group], total);
  }
  for_each_stretch([=](Size* next, Size first, Size* group, Size count) {
    // The places are found first, so that all their cache lines can be on their way at once.
    Size* places = group;
    for (Size k = 0; k < count; ++k) {
      places[k] = next[group[k]]++;
      if (places[k] >= entries) throw_bad_index();  // the index has changed since it was counted
      prefetch(sorted + places[k]);
    }
    for (Size k = 0; k < count; ++k) sorted[places[k]] = first + k;
  });
  // The last thread has reached the end of each group, which is the start of the next.
  std::memmove(starts + 1, next_of(parts - 1), groups * sizeof(Size));
  starts[0] = 0;
}

}  // namespace stridewise
