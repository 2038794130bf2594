// The arithmetic of assignments and products, and the choice among all reducers.
#include "reduce/arithmetic.h"

#include "reduce/tables.h"

namespace stridewise {
namespace {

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
      return sum_arithmetic(dtype);
    case Reducer::prod:
      return with_number_type(dtype, [](auto zero) { return wrapping<decltype(zero), Prod>(); });
    case Reducer::mean:
      return mean_arithmetic(dtype);
    case Reducer::max:
      return max_arithmetic(dtype);
    case Reducer::min:
      return min_arithmetic(dtype);
  }
  throw std::invalid_argument("reduce: unknown reducer");
}

}  // namespace stridewise
