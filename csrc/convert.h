#pragma once

#include "array.h"

namespace stridewise {

// Between float32 and float16 or bfloat16, either way, rounding to nearest even. Same shape, any
// strides, no overlap.
void convert(const Array& target, const Array& source);

}  // namespace stridewise
