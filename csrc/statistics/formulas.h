// The fields that each statistic needs, and how it follows from them.
#pragma once

#include "statistics/record.h"
#include "statistics/statistics.h"

namespace stridewise {

RecordFormat format_for(const Statistics& call, Size width);

// The dtype of the wide inputs.
inline DType wide_dtype(DType dtype) {
  bool complex = dtype == DType::complex64 || dtype == DType::complex128;
  return complex ? DType::complex128 : DType::float64;
}

}  // namespace stridewise
