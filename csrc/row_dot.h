#pragma once

#include "index.h"

namespace stridewise {

// Along dim, out[e] = left[left_index[e]] * right[right_index[e]], summed over every other axis on
// which out has size 1. This is the gradient of aggregate's weight. An entry that either index
// ignores gets 0.
void row_dot(const Array& out, int dim, const Array& left, const Array& left_index,
             const Array& right, const Array& right_index, Ignored left_ignored,
             Ignored right_ignored);

}  // namespace stridewise
