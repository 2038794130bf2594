#include "row_dot.h"

#include "index.h"
#include "numbers.h"
#include "plan.h"
#include "shuffles.h"

namespace stridewise {
namespace {

enum Operand { first, second, result };

template <class T>
inline Accumulator<T> product(const char* a, const char* b) {
  return Accumulator<T>(load<T>(a)) * Accumulator<T>(load<T>(b));
}

// Eight partial sums whatever the strides and the instruction set, so that the bits are the same.
template <class T>
inline Accumulator<T> dot(const char* a, Size a_step, const char* b, Size b_step, Size length) {
  using Acc = Accumulator<T>;
  Acc total(0);
  Size k = 0;
  if (length >= 8) {
    Acc sums[8] = {};
    for (; k + 8 <= length; k += 8) {
      for (int l = 0; l < 8; ++l) {
        sums[l] = sums[l] + product<T>(a + (k + l) * a_step, b + (k + l) * b_step);
      }
    }
    for (int l = 0; l < 4; ++l) sums[l] = sums[l] + sums[l + 4];
    total = (sums[0] + sums[2]) + (sums[1] + sums[3]);
  }
  for (; k < length; ++k) total = total + product<T>(a + k * a_step, b + k * b_step);
  return total;
}

// One entry's products. `kept` and `summed` are the innermost loops of each kind.
struct Loops {
  Axis kept, summed;
  Axes kept_outer, summed_outer;
};

// The packed dot products of four heads at once, with `dot`'s bits. Its last step, the sum across a
// vector, would cost a short head more than all of its products.
inline Vector<float, 16> four_dots(const char* a, Size a_step, const char* b, Size b_step,
                                   Size length) {
  using V = Vector<float, 16>;
  V sums[4];
#pragma GCC unroll 4
  for (int head = 0; head < 4; ++head, a += a_step, b += b_step) {
    V low = {}, high = {};
    for (Size at = 0; at < length * size_of<float>; at += 2 * sizeof(V)) {
      low += load<V>(a + at) * load<V>(b + at);
      high += load<V>(a + at + sizeof(V)) * load<V>(b + at + sizeof(V));
    }
    sums[head] = low + high;
  }
  Vector<std::uint32_t, 16> words[4];
  std::memcpy(words, sums, sizeof sums);
  transpose_registers<4>(words);
  std::memcpy(sums, words, sizeof sums);
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

template <int Length>
void dot_heads(char* out, const char* a, const char* b, const Loops& loops) {
  const Axis heads = loops.kept;
  for (Size k = 0; k < heads.size; k += 4) {
    store(out + k * size_of<float>,
          four_dots(a + k * heads.step[first], heads.step[first], b + k * heads.step[second],
                    heads.step[second], Length ? Length : loops.summed.size));
  }
}

bool has_packed_heads(const Loops& loops) {
  const Axis heads = loops.kept, summed = loops.summed;
  return heads.size % 4 == 0 && heads.step[result] == size_of<float> && summed.size % 8 == 0 &&
         summed.step[first] == size_of<float> && summed.step[second] == size_of<float> &&
         loops.summed_outer.count() == 1;
}

template <class T>
void dot_entry(char* out, const char* a, const char* b, const Loops& loops) {
  Axis kept = loops.kept, summed = loops.summed;
  bool packed = summed.step[first] == size_of<T> && summed.step[second] == size_of<T>;
  auto dot_at = [&](const char* x, const char* y) {
    if (packed) return dot<T>(x, size_of<T>, y, size_of<T>, summed.size);
    return dot<T>(x, summed.step[first], y, summed.step[second], summed.size);
  };
  Size parts = loops.summed_outer.count();
  for (Size k = 0; k < kept.size; ++k) {
    const char *x = a + k * kept.step[first], *y = b + k * kept.step[second];
    auto total = dot_at(x, y);
    if (parts > 1) {
      Cursor part(loops.summed_outer, 1);
      for (Size p = 1; p < parts; ++p, part.next()) {
        total = total + dot_at(x + part.offset[first], y + part.offset[second]);
      }
    }
    store(out + k * kept.step[result], T(total));
  }
}

}  // namespace

void row_dot(const Array& out, int dim, const Array& left, const Array& left_index,
             const Array& right, const Array& right_index, Ignored left_ignored,
             Ignored right_ignored) {
  require(left.ndim == out.ndim && right.ndim == out.ndim && left.dtype == out.dtype &&
              right.dtype == out.dtype && 0 <= dim && dim < out.ndim &&
              left_index.size() == out.shape[dim] && right_index.size() == out.shape[dim],
          "row_dot: mismatch");
  Loops loops;
  for (int d = 0; d < out.ndim; ++d) {
    if (d == dim) continue;
    Size size = left.shape[d];
    bool kept = out.shape[d] == size;
    require(right.shape[d] == size && size > 0 && (kept || out.shape[d] == 1), "row_dot: shapes");
    Axis axis{size, {left.strides[d], right.strides[d], kept ? out.strides[d] : 0}};
    (kept ? loops.kept_outer : loops.summed_outer).push_back(axis);
  }
  Size entries = out.shape[dim];
  Size row_bytes = loops.kept_outer.count() * loops.summed_outer.count() * out.itemsize;
  simplify(loops.kept_outer);
  simplify(loops.summed_outer);
  loops.kept = loops.kept_outer.take(0);
  loops.summed = loops.summed_outer.take(0);

  using DotEntry = void (*)(char*, const char*, const char*, const Loops&);
  DotEntry dot_one = with_number_type(out.dtype, [](auto zero) -> DotEntry {
    if constexpr (!std::is_integral_v<decltype(zero)>) return dot_entry<decltype(zero)>;
    throw std::invalid_argument("row_dot: integers have no gradient");
  });
  if (out.dtype == DType::float32 && has_packed_heads(loops)) {
    dot_one = loops.summed.size == 8 ? dot_heads<8> : dot_heads<0>;
  }
  Indices lefts = indices_of(left_index, left.shape[dim]).ignoring(left_ignored);
  Indices rights = indices_of(right_index, right.shape[dim]).ignoring(right_ignored);
  parallel_ranges(entries, threads_for(2 * entries * row_bytes), [&](Size begin, Size end) {
    constexpr Size block = 512, ahead = 8;
    Size a[block], b[block], warm = std::min<Size>(row_bytes, 512);
    for (Size start = begin; start < end; start += block) {
      Size length = std::min(block, end - start);
      lefts.read(start, length, a);
      rights.read(start, length, b);
      Cursor outer(loops.kept_outer, 0);
      for (Size o = loops.kept_outer.count(); o > 0; --o, outer.next()) {
        const char *x = left.data + outer.offset[first], *y = right.data + outer.offset[second];
        for (Size k = 0; k < length; ++k) {
          if (k + ahead < length) {
            prefetch_bytes(x, a[k + ahead] * left.strides[dim], warm);
            prefetch_bytes(y, b[k + ahead] * right.strides[dim], warm);
          }
          char* to = out.data + outer.offset[result] + (start + k) * out.strides[dim];
          if (a[k] >= 0 && b[k] >= 0) {
            dot_one(to, x + a[k] * left.strides[dim], y + b[k] * right.strides[dim], loops);
            continue;
          }
          for (Size j = 0; j < loops.kept.size; ++j)
            std::memset(to + j * loops.kept.step[result], 0, out.itemsize);
        }
      }
    }
  });
}

}  // namespace stridewise
