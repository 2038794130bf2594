// Running sums by group. Each column is summed by one thread, in order of entries.
#include "groups/by_group.h"
#include "pool.h"

namespace stridewise {
namespace {

// Threads share wide rows in runs of at least this many columns.
constexpr Size least_columns = 32;

// Some neighbouring columns, for all the entries.
struct Strip {
  const char* values;
  const char* mask;
  char* out;
  char* totals;
  Size columns;
};

template <class Value, class Total, class Result>
CumsumFindings sum_strip(const GroupedValues& from, const Strip strip, const Indices& index,
                         const Array& out, const Result fill) {
  const Size step = from.values.strides[1], column_step = from.values.strides[2];
  const Size out_step = out.strides[1], out_column_step = out.strides[2];
  const Size mask_step = from.mask ? from.mask.strides[1] : 0, inner = from.values.shape[2];
  const Size mask_column_step = from.mask ? from.mask.strides[2] : 0;
  const bool skipna = from.skipna, is_time = from.is_time;
  const bool is_large = is_far(index.limit * inner * size_of<Total>);
  Total* totals = reinterpret_cast<Total*>(strip.totals);
  CumsumFindings findings;

  for_each_block(index, 0, from.values.shape[1], [&](Size first, const Size* group, Size count) {
    bool left_out = false, overflowed = false;
    auto add = [&](Size entry, Size slot, Size column) __attribute__((always_inline)) {
      const auto value = Total(
          Accumulator<Value>(load<Value>(strip.values + entry * step + column * column_step)));
      bool is_missing = value != value;
      if constexpr (std::is_same_v<Value, Size>) is_missing = is_time & (value == INT64_MIN);
      Result result = fill;
      if (slot < 0 || (skipna & is_missing) ||
          strip.mask[entry * mask_step + column * mask_column_step]) {
        left_out = true;
      } else if constexpr (std::is_integral_v<Total>) {
        Total& total = totals[slot * inner + column];
        if (is_time && (is_missing || Size(total) == INT64_MIN)) {
          total = Total(INT64_MIN);
        } else {
          overflowed |= __builtin_add_overflow(total, value, &total);
          overflowed |= is_time & (Size(total) == INT64_MIN);
        }
        result = total;
      } else {
        result = Result(Accumulator<Result>(totals[slot * inner + column] += value));
      }
      store(strip.out + entry * out_step + column * out_column_step, result);
    };
    for (Size k = 0; is_large && k < count; ++k) prefetch(totals, group[k] * inner * 8);
    if (strip.columns == 1) {
      for (Size k = 0; k < count; ++k) add(first + k, group[k], 0);
    } else {
      for (Size k = 0; k < count; ++k) {
        for (Size column = 0; column < strip.columns; ++column) add(first + k, group[k], column);
      }
    }
    findings.left_out |= left_out, findings.overflowed |= overflowed;
  });
  return findings;
}

}  // namespace

CumsumFindings cumulative_sums(const GroupedValues& from, const Array& totals, const Array& fill,
                               const Array& out) {
  from.check();
  const Array &values = from.values, &mask = from.mask;
  const Size outer = values.shape[0], inner = values.shape[2];
  const bool of_floats = is_float(values.dtype);
  require(out.ndim == 3 && std::equal(out.shape, out.shape + 3, values.shape) && totals.ndim == 3 &&
              from.index.size() == values.shape[1] && fill.size() == 1 && fill.dtype == out.dtype,
          "cumulative_sums: mismatch");
  require(of_floats ? out.dtype == values.dtype
                    : out.dtype == DType::int64 || out.dtype == DType::uint64,
          "cumulative_sums: the result has the wrong dtype");
  const Size groups = totals.shape[1];
  char* sums = reinterpret_cast<char*>(
      packed_result<Size>(totals, of_floats ? DType::float64 : out.dtype, outer * groups * inner));
  const Indices index = indices_of(from.index, groups).ignoring(from.ignored);
  if (values.size() == 0) return {};

  const int threads = threads_for(values.size() * 16);
  const Size strips = std::clamp<Size>(inner / least_columns, 1, ceil_div(threads, outer));
  std::atomic<bool> left_out{false}, overflowed{false};
  parallel_ranges(outer * strips, threads, [&](Size begin, Size end) {
    for (Size piece = begin; piece < end; ++piece) {
      const Size line = piece / strips, column = inner * (piece % strips) / strips;
      auto start = [&](const Array& array) {
        return array.data + line * array.strides[0] + column * array.strides[2];
      };
      const Strip strip{start(values), mask ? start(mask) : "", start(out),
                        sums + (line * groups * inner + column) * 8,
                        inner * (piece % strips + 1) / strips - column};
      with_real_type(values.dtype, [&](auto type) {
        using Value = decltype(type);
        auto run = [&](auto total, auto result) {
          const CumsumFindings found = sum_strip<Value, decltype(total)>(
              from, strip, index, out, load<decltype(result)>(fill.data));
          if (found.left_out) left_out = true;
          if (found.overflowed) overflowed = true;
        };
        if constexpr (!std::is_integral_v<Value>) {
          run(double{}, type);
        } else if (std::is_signed_v<Value> || out.dtype == DType::int64) {
          run(Size{}, Size{});
        } else if constexpr (std::is_unsigned_v<Value>) {
          run(std::uint64_t{}, std::uint64_t{});
        }
      });
    }
  });
  return {left_out, overflowed};
}

}  // namespace stridewise
