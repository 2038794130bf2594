// The statistics that depend on the order of a group's values or of its entries.
#pragma once

#include <vector>

#include "groups/sort_keys.h"
#include "index.h"

namespace stridewise {

// The values that a statistic reads. Arrays have three dims, with the entries along the middle one.
struct GroupedValues {
  Array values;
  Array mask;            // if given, the values where it is set take no part
  bool is_time = false;  // the values are int64, whose smallest is NaT
  bool skipna = false;
  // Group g's entries are order[offsets[g] : offsets[g + 1]].
  Array offsets, order;
  // Each entry's group, for the kernels that need no sort.
  Array index;
  Ignored ignored;

  KeyFormat format() const {
    return {values.dtype, is_time ? std::optional<Size>(INT64_MIN) : std::nullopt};
  }
  void check() const {
    require(values.ndim == 3 && (!is_time || values.dtype == DType::int64), "need 3-D values");
    require(!mask || (mask.ndim == 3 && mask.itemsize == 1 &&
                      std::equal(mask.shape, mask.shape + 3, values.shape)),
            "the mask does not match");
  }
};

// Results are packed. Below, a *table* has the shape of the values, with groups in place of
// entries.

// `out` has a table for each q: float32 or float64, or int64 for times. The others are optional.
// `counts` is a table. `arg` and `shares` have the shape of `out` twice over: for the lower and
// then the upper of the two values that a quantile lies between, its flat position or -1, and its
// weight.
void quantiles(const GroupedValues& from, const std::vector<double>& qs, const Array& out,
               const Array& counts, const Array& arg, const Array& shares);

// `out` is a table of int64.
void count_distinct(const GroupedValues& from, const Array& out);

// `out` is int64 of shape [outer, groups, k, inner]. A NaN ranks first, the earlier entry wins a
// tie, and an empty place gets -1. Without a sort there must be only one column.
void top_entries(const GroupedValues& from, bool largest, const Array& out);

struct CumsumFindings {
  bool left_out = false;  // some value took no part
  bool overflowed = false;
};

// `out` has the shape of the values, in any strides, and their dtype if they are floats. `totals`
// is a table of the sums so far, which is updated. It is float64 for floats, and otherwise it and
// `out` are int64 or uint64. A value that takes no part gets `fill`.
CumsumFindings cumulative_sums(const GroupedValues& from, const Array& totals, const Array& fill,
                               const Array& out);

template <class T>
T* packed_result(const Array& array, DType dtype, Size count) {
  require(!array || (array.dtype == dtype && array.size() == count &&
                     (count == 0 || array.is_contiguous()) &&
                     reinterpret_cast<std::uintptr_t>(array.data) % alignof(T) == 0),
          "a result has the wrong dtype, size or layout");
  return reinterpret_cast<T*>(array.data);
}

}  // namespace stridewise
