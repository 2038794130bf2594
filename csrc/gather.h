#pragma once

#include "index.h"

namespace stridewise {

// out[..., i, ...] = input[..., index[..., i, ...], ...] along dim. The index has out's shape, or
// is 1-D and lies along dim. Throws std::out_of_range on a bad index, with out partly written.
// An ignored entry gets `fill`, which is 0-D.
void gather(const Array& out, const Array& input, int dim, const Array& index, Ignored ignored,
            const Array& fill);

}  // namespace stridewise
