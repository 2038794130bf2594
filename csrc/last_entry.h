#pragma once

#include "array.h"

namespace stridewise {

// Along dim, out[e] = the last e2 with index[e2] == index[e]. out is int64, of the index's shape.
// Its scratch space grows with the entries, however many slots there are.
void last_entry(const Array& out, const Array& index, int dim, Size slots);

}  // namespace stridewise
