// The arithmetic of max and min.
#include "reduce/tables.h"

namespace stridewise {
namespace {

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

}  // namespace

Arithmetic max_arithmetic(DType dtype) {
  return with_number_type(dtype, [](auto zero) { return extreme<decltype(zero), true>(); });
}

Arithmetic min_arithmetic(DType dtype) {
  return with_number_type(dtype, [](auto zero) { return extreme<decltype(zero), false>(); });
}

}  // namespace stridewise
