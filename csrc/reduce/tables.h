// Fills in an Arithmetic. The reducers are spread over three files, which compile side by side.
#pragma once

#include "reduce/combine.h"
#include "reduce/convert.h"
#include "reduce/stream.h"

namespace stridewise {

// For elements of type T, accumulators of type Acc, and the reducer R.
template <class T, class Acc, class R>
Arithmetic table_of() {
  Arithmetic arithmetic{};
  arithmetic.size = size_of<Acc>;
  arithmetic.widens = !std::is_same_v<T, Acc>;
  arithmetic.scales = is_sum<R>;
  arithmetic.combine = combine<R>;
  arithmetic.stream = stream<R>;
  arithmetic.stream_grid = stream_grid<R>;
  arithmetic.widen = widen<T, Acc>;
  if constexpr (is_half<T>) arithmetic.narrow = narrow<T>;
  arithmetic.multiply = multiply<Wrapping<Acc>>;
  arithmetic.begin = begin<T, Acc, R>;
  arithmetic.finish = finish<T, Acc>;
  return arithmetic;
}

template <class T, template <class> class R>
Arithmetic wrapping() {
  using Acc = Wrapping<Accumulator<T>>;
  return table_of<Wrapping<T>, Acc, R<Acc>>();
}

Arithmetic sum_arithmetic(DType dtype);
Arithmetic mean_arithmetic(DType dtype);
Arithmetic max_arithmetic(DType dtype);
Arithmetic min_arithmetic(DType dtype);

}  // namespace stridewise
