// Rows of any dtype, packed as the type that they are combined in.
#pragma once

#include "numbers.h"
#include "reduce/arithmetic.h"

namespace stridewise {

// So many elements are read at a time, which keeps them in the innermost cache.
constexpr Size most_terms = 1024;

// Calls body(T{}) with the type that values of a dtype are combined in.
template <class Body>
auto with_term_type(DType dtype, Body&& body) {
  return with_number_type(dtype, [&](auto zero) {
    using T = decltype(zero);
    using Integer = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    return body(std::conditional_t<std::is_integral_v<T>, Integer, Accumulator<T>>{});
  });
}

template <class To, class From>
inline To number_as(From value) {
  if constexpr (is_half<From>) {
    return number_as<To>(float(value));
  } else if constexpr (is_half<To>) {
    return To(float(value));
  } else if constexpr (is_complex<To> && is_complex<From>) {
    return To(value.real, value.imag);
  } else {
    return To(value);
  }
}

// Reads one operand as if it had been converted to another dtype.
class Reader {
 public:
  // It must be a conversion within a kind, or upwards. If `swapped`, the operand has the other byte
  // order.
  Reader(DType from, DType to, Size column_step, bool swapped);

  // Each result is valid until the next call.
  const char* read(const Rows& rows);
  // Like read, with each element multiplied by its factor.
  const char* read_times(const Rows& rows, const char* factors);
  // Integer terms are 64 bits wide. This gives a copy of them, wrapped to the dtype's own width.
  const char* wrapped(const char* terms, Size count);

 private:
  using Pack = void (*)(char* packed, const Rows& rows, Size column_step);
  Pack pack_, pack_swapped_ = nullptr;
  void (*narrow_)(char* packed, Size count) = nullptr;
  void (*multiply_)(char* products, const char* terms, const char* factors, Size count);
  Size column_step_, element_size_, term_size_;
  bool converts_;
  bool as_it_lies_;  // the elements are terms already
  Scratch<Complex<double>> packed_{most_terms}, spare_{most_terms};
};

}  // namespace stridewise
