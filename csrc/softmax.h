#pragma once

#include "array.h"

namespace stridewise {

enum class SoftmaxStep { subtract, subtract_and_exp, divide };

// The steps of a grouped softmax that lie between its two reductions:
//   out[o, e, i] = step(scores[o, e, i], table[o, index[e], i])
// The three arrays are 3-D, contiguous, and float32 or float64. out may be scores itself.
void softmax_step(const Array& out, const Array& scores, const Array& table, const Array& index,
                  SoftmaxStep step);

}  // namespace stridewise
