// Fills in an Arithmetic for each dtype and reducer.
#include "reduce/arithmetic.h"

#include "reduce/combine.h"
#include "reduce/convert.h"
#include "reduce/stream.h"

namespace stridewise {
namespace {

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

// An integer mean sums in 64 bits.
template <class T>
Arithmetic averaging() {
  if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    return table_of<T, Wide, Sum<std::uint64_t>>();
  } else {
    return wrapping<T, Sum>();
  }
}

template <class T, bool Largest>
Arithmetic extreme() {
  using Acc = Accumulator<T>;
  if constexpr (is_complex<T>) {
    throw std::invalid_argument("complex numbers have no order");
  } else {
    Arithmetic arithmetic = table_of<T, Acc, Extreme<Acc, Largest>>();
    arithmetic.compete = compete<Extreme<Acc, Largest>>;
    return arithmetic;
  }
}

Arithmetic assigning(Size itemsize) {
  auto as = [](auto zero) {
    using T = decltype(zero);
    return table_of<T, T, Assign<T>>();
  };
  if (itemsize == 1) return as(std::uint8_t{});
  if (itemsize == 2) return as(std::uint16_t{});
  if (itemsize == 4) return as(std::uint32_t{});
  if (itemsize == 8) return as(std::uint64_t{});
  require(itemsize == 16, "reduce: no word has this size");
  return as(Complex<double>{});
}

}  // namespace

Arithmetic arithmetic_for(DType dtype, Size itemsize, Reducer reducer) {
  switch (reducer) {
    case Reducer::assign:
      return assigning(itemsize);
    case Reducer::sum:
      return with_number_type(dtype, [](auto zero) { return wrapping<decltype(zero), Sum>(); });
    case Reducer::prod:
      return with_number_type(dtype, [](auto zero) { return wrapping<decltype(zero), Prod>(); });
    case Reducer::mean:
      return with_number_type(dtype, [](auto zero) { return averaging<decltype(zero)>(); });
    case Reducer::max:
      return with_number_type(dtype, [](auto zero) { return extreme<decltype(zero), true>(); });
    case Reducer::min:
      return with_number_type(dtype, [](auto zero) { return extreme<decltype(zero), false>(); });
  }
  throw std::invalid_argument("reduce: unknown reducer");
}

}  // namespace stridewise
