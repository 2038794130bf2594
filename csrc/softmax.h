#pragma once

#include "index.h"

namespace stridewise {

enum class SoftmaxStep { subtract, subtract_and_exp, divide };

// The steps of a grouped softmax that lie between its two reductions:
//   out[o, e, i] = step(scores[o, e, i], table[o, index[e], i])
// The three arrays are 3-D, contiguous, and float32 or float64. out may be scores itself.
// An ignored entry gets 0, or from a subtraction its logarithm, -inf.
void softmax_step(const Array& out, const Array& scores, const Array& table, const Array& index,
                  Ignored ignored, SoftmaxStep step);

}  // namespace stridewise
