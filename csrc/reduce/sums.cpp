// The arithmetic of sums and means.
#include "reduce/tables.h"

namespace stridewise {
namespace {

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

}  // namespace

Arithmetic sum_arithmetic(DType dtype) {
  return with_number_type(dtype, [](auto zero) { return wrapping<decltype(zero), Sum>(); });
}

Arithmetic mean_arithmetic(DType dtype) {
  return with_number_type(dtype, [](auto zero) { return averaging<decltype(zero)>(); });
}

}  // namespace stridewise
