#include "softmax.h"

#include <cmath>
#include <limits>

#include "index.h"
#include "movers.h"
#include "numbers.h"
#include "pool.h"

namespace stridewise {
namespace {

inline double exp_of_nonpositive(double x) { return std::exp(x); }

// e^x = 2^n * e^r with |r| <= ln(2) / 2, and e^r by its Taylor series: within 2 ulp, and a loop
// over it vectorises. 2^n is applied in two halves so that subnormal results come out right.
inline float exp_of_nonpositive(float x) {
  constexpr float rounder = 0x1.8p23f, ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
  bool vanishes = x < -104.0f;
  x = vanishes ? 0.0f : x;
  float shifted = x * 0x1.715476p0f + rounder, n = shifted - rounder;
  float r = x - n * ln2_high - n * ln2_low;
  float series = 1.0f / 5040;
  for (float factorial : {720, 120, 24, 6, 2, 1, 1}) series = series * r + 1 / factorial;
  std::uint32_t power = bit_cast<std::uint32_t>(shifted) - bit_cast<std::uint32_t>(rounder);
  float result = series * bit_cast<float>((power + 127 + 32) << 23) * 0x1p-32f;
  return vanishes ? 0.0f : result;
}

// Lists the places of the ignored entries, which are given row 0 to work on. Returns their number.
Size set_aside(Size* rows, Size length, Size* places) {
  Size count = 0;
  for (Size k = 0; k < length; ++k) {
    places[count] = k;
    count += rows[k] < 0;
    rows[k] = std::max<Size>(rows[k], 0);
  }
  return count;
}

template <class T, class Step>
void apply(const Array& out, const Array& scores, const Array& table, const Array& index,
           Ignored ignored, T if_ignored, Step step) {
  if (out.size() == 0) return;
  constexpr Size longest = 256;
  Size entries = out.shape[1], inner = out.shape[2], row_bytes = inner * size_of<T>;
  Size block = std::clamp<Size>(4096 / row_bytes, 1, longest), blocks = ceil_div(entries, block);
  Indices groups = indices_of(index, table.shape[1]).ignoring(ignored);
  int threads = threads_for(2 * out.size() * size_of<T>);
  threads = int(std::min<Size>(threads, out.shape[0] * blocks));
  PerThread<Scratch<char>> scratch(threads, block * row_bytes);
  parallel_ranges(out.shape[0] * blocks, threads, [&](Size begin, Size end) {
    char* spread = scratch.local().data();
    for (Size b = begin; b < end; ++b) {
      Size outer = b / blocks, first = b % blocks * block;
      Size length = std::min(block, entries - first), rows[longest], aside[longest];
      groups.read(first, length, rows);
      Size ignored_count = ignored ? set_aside(rows, length, aside) : 0;
      const char* plane = table.data + outer * table.shape[1] * row_bytes;
      with_mover(row_bytes, [&](auto move) {
        for (Size k = 0; k < length; ++k)
          move(spread + k * move.width, plane + rows[k] * move.width);
      });
      Size offset = (outer * entries + first) * row_bytes, bytes = length * row_bytes;
      const char* in = scores.data + offset;
      for (Size at = 0; at < bytes; at += size_of<T>) {
        store(spread + at, step(load<T>(in + at), load<T>(spread + at)));
      }
      for (Size k = 0; k < ignored_count; ++k) {
        for (Size j = 0; j < inner; ++j)
          store(spread + (aside[k] * inner + j) * size_of<T>, if_ignored);
      }
      std::memcpy(out.data + offset, spread, bytes);
    }
  });
}

}  // namespace

void softmax_step(const Array& out, const Array& scores, const Array& table, const Array& index,
                  Ignored ignored, SoftmaxStep step) {
  require(table.size() > 0 || out.size() == 0, "softmax: no groups");
  for (const Array* array : {&out, &scores, &table}) {
    require(array->ndim == 3 && array->is_contiguous() && array->dtype == out.dtype &&
                array->shape[0] == out.shape[0] && array->shape[2] == out.shape[2] &&
                (array == &table || array->shape[1] == index.size()),
            "softmax: mismatch");
  }
  auto run = [&](auto zero) {
    using T = decltype(zero);
    auto with = [&](T if_ignored, auto function) {
      apply<T>(out, scores, table, index, ignored, if_ignored, function);
    };
    switch (step) {
      case SoftmaxStep::subtract:
        return with(-std::numeric_limits<T>::infinity(), [](T x, T y) { return x - y; });
      case SoftmaxStep::subtract_and_exp:
        return with(0, [](T x, T y) { return exp_of_nonpositive(x - y); });
      case SoftmaxStep::divide:
        return with(0, [](T x, T y) { return x / y; });
    }
    throw std::invalid_argument("softmax: unknown step");
  };
  if (out.dtype == DType::float32) return run(float{});
  require(out.dtype == DType::float64, "softmax: need float32 or float64");
  run(double{});
}

}  // namespace stridewise
