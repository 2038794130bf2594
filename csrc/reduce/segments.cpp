// for each block of columns that fits in registers:
//   for each segment:
//     held = table[slot][block], or the initial row
//     for each entry of the segment: held = apply(held, scale * row[block])
//     table[slot][block] = held
#include "reduce/segments.h"

#include "reduce/convert.h"

namespace stridewise {
namespace {

enum class Scaling { none, by_entry, by_head };

// A block takes half of the 16 vector registers.
constexpr int most_packs = 8;

// A block is `Count` packs of `Lanes` columns. To fit any width, the last pack may overlap the one
// before it: both then compute the same values for the columns that they share.
template <class T, class R, Scaling scaling, Size Lanes, int Count>
[[gnu::noinline]] void combine_block(Table table, const Segments& given, Size column, Size width) {
  using Acc = typename R::Value;
  using V = Pack<Acc, Lanes>;
  const Segments s = given;
  const char* source = s.rows.data + column * size_of<T>;
  const Size last = Lanes == 1 || scaling == Scaling::by_head ? (Count - 1) * Lanes : width - Lanes;
  auto place = [=](int p) { return p == Count - 1 ? last : p * Lanes; };
  Size head_of[Count] = {};
  for (int p = 0; scaling == Scaling::by_head && p < Count; ++p) {
    head_of[p] = (column + place(p)) * s.heads / s.rows.width;
  }

  for (Size segment = 0, k = 0; k < s.rows.count; ++segment) {
    char* to = table.row(s.slots[segment]) + column * size_of<Acc>;
    Size end = std::min(s.ends[segment] - s.first, s.rows.count);
    bool fresh = s.initial.data && (segment > 0 || !s.resumes);
    const char* from = fresh ? s.initial.row(s.slots[segment]) + column * size_of<Acc> : to;
    V held[Count];
#pragma GCC unroll 8
    for (int p = 0; p < Count; ++p) held[p] = load<V>(from + place(p) * size_of<Acc>);
    do {
      if (s.rows.known > 0) {
        std::uint64_t later = std::uint64_t(s.rows.numbers[k + Segments::lead]) * s.rows.step;
#pragma GCC unroll 4
        for (Size at = 0; at < Count * Lanes * size_of<T>; at += cache_line) {
          prefetch(source, later + at);
        }
        if (Lanes > 1) prefetch(source, later + width * size_of<T> - 1);
      }
      const char* row = source + s.rows.numbers[k] * s.rows.step;
      const char* scales = s.scales;
      if (scaling == Scaling::by_entry) scales += k * size_of<Acc>;
      if (scaling == Scaling::by_head) scales += k * s.heads * size_of<Acc>;
#pragma GCC unroll 8
      for (int p = 0; p < Count; ++p) {
        V x = load_widened<T, Acc, Lanes>(row + place(p) * size_of<T>);
        if constexpr (scaling != Scaling::none) {
          x = load<Acc>(scales + (scaling == Scaling::by_head ? head_of[p] * size_of<Acc> : 0)) * x;
        }
        held[p] = R::apply(held[p], x);
      }
    } while (++k < end);
#pragma GCC unroll 8
    for (int p = 0; p < Count; ++p) store(to + place(p) * size_of<Acc>, held[p]);
  }
}

// Runs the block with the fewest packs, up to `Count`, that cover the width.
template <class T, class R, Scaling scaling, Size Lanes, int Count>
void combine_columns(Table table, const Segments& s, Size column, Size width) {
  if constexpr (Count > 1) {
    if (width <= (Count - 1) * Lanes) {
      return combine_columns<T, R, scaling, Lanes, Count - 1>(table, s, column, width);
    }
  }
  combine_block<T, R, scaling, Lanes, Count>(table, s, column, width);
}

template <class R>
constexpr bool is_float_extreme = false;
template <class T, bool Largest>
constexpr bool is_float_extreme<Extreme<T, Largest>> = std::is_floating_point_v<T>;

// Reduces elements that lie side by side into `held`.
template <class T, class R, class Acc = typename R::Value>
inline Acc fold(Acc held, const char* from, Size count) {
  Size k = 0;
  if constexpr (is_float_extreme<R>) {
    constexpr Size lanes = vector_bytes / size_of<Acc>, packs = 4, stride = packs * lanes;
    if (count >= stride) {
      Pack<Acc, lanes> best[packs];
      for (auto& pack : best) pack = R::identity() - Pack<Acc, lanes>{};
      for (; k + stride <= count; k += stride) {
#pragma GCC unroll 4
        for (Size p = 0; p < packs; ++p) {
          const char* at = from + (k + p * lanes) * size_of<T>;
          best[p] = R::apply(best[p], load_widened<T, Acc, lanes>(at));
        }
      }
      auto merged = R::apply(R::apply(best[0], best[1]), R::apply(best[2], best[3]));
      Acc found = held;
      for (Size j = 0; j < lanes; ++j) found = R::apply(found, Acc(merged[j]));
      // Order matters only among zeros, which have signs, and NaNs. Those are found again in order.
      if (found > 0 || found < 0) {
        held = found;
      } else {
        k = 0;
      }
    }
  }
  for (; k < count; ++k) held = R::apply(held, load_widened<T, Acc, 1>(from + k * size_of<T>));
  return held;
}

template <class T, class R>
void combine_elements(Table table, const Segments& given) {
  const Segments s = given;
  if (s.rows.numbers) return combine_block<T, R, Scaling::none, 1, 1>(table, s, 0, 1);
  for (Size segment = 0, k = 0, end; k < s.rows.count; ++segment, k = end) {
    char* to = table.row(s.slots[segment]);
    end = std::min(s.ends[segment] - s.first, s.rows.count);
    store(to, fold<T, R>(load<typename R::Value>(to), s.rows.data + k * size_of<T>, end - k));
  }
}

template <class T, class R, Scaling scaling>
void combine_rows(Table table, const Segments& s) {
  using Acc = typename R::Value;
  constexpr Size lanes = vector_bytes / size_of<Acc>, short_lanes = 16 / size_of<Acc>;
  Size width = s.rows.width;
  if constexpr (scaling != Scaling::by_head) {
    if (width < short_lanes) {
      return combine_columns<T, R, scaling, 1, short_lanes - 1>(table, s, 0, width);
    }
    if (width < lanes) return combine_columns<T, R, scaling, short_lanes, 2>(table, s, 0, width);
  }
  for (Size column = 0, length; column < width; column += length) {
    length = std::min(width - column, most_packs * lanes);
    // Blocks must not overlap one another, so the last one is left at least a whole pack.
    if (Size rest = width - column - length; 0 < rest && rest < lanes) length -= lanes;
    combine_columns<T, R, scaling, lanes, most_packs>(table, s, column, length);
  }
}

template <class T, class R>
CombineSegments loop_for(Size width, Size heads) {
  using Acc = typename R::Value;
  if (width == 1 && heads == 0) return combine_elements<T, R>;
  if constexpr (std::is_floating_point_v<Acc>) {
    if (heads == 0) return combine_rows<T, R, Scaling::none>;
    if constexpr (is_sum<R>) {
      if (heads == 1) return combine_rows<T, R, Scaling::by_entry>;
      bool whole_packs = width / heads * size_of<Acc> % vector_bytes == 0;
      if (whole_packs) return combine_rows<T, R, Scaling::by_head>;
    }
  }
  return nullptr;
}

template <class T>
CombineSegments loop_for(Reducer reducer, Size width, Size heads) {
  using Acc = Accumulator<T>;
  switch (reducer) {
    case Reducer::assign:
    case Reducer::prod:
      return nullptr;
    case Reducer::mean:
      if constexpr (std::is_integral_v<T>) return loop_for<T, Sum<std::uint64_t>>(width, heads);
      [[fallthrough]];
    case Reducer::sum:
      return loop_for<Wrapping<T>, Sum<Wrapping<Acc>>>(width, heads);
    case Reducer::max:
      return loop_for<T, Extreme<Acc, true>>(width, heads);
    case Reducer::min:
      return loop_for<T, Extreme<Acc, false>>(width, heads);
  }
  throw std::invalid_argument("reduce: unknown reducer");
}

}  // namespace

CombineSegments segments_for(const LineStack& stack, Size width) {
  const Reduction& r = stack.reduction;
  const bool packed = width == 1 || stack.row.step[of::source] == stack.itemsize;
  if (!packed || r.arg || r.target.dtype == DType::opaque) return nullptr;
  return with_number_type(r.target.dtype, [&](auto zero) -> CombineSegments {
    using T = decltype(zero);
    if constexpr (is_complex<T>) {
      return nullptr;
    } else {
      return loop_for<T>(r.reducer, width, r.weight ? stack.heads(width) : 0);
    }
  });
}

}  // namespace stridewise
