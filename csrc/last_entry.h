#pragma once

#include "index.h"

namespace stridewise {

// Along dim, out[e] = the last e2 with index[e2] == index[e]. out is int64, of the index's shape.
// An ignored entry gets -1. Its scratch space grows with the entries, however many slots there are.
void last_entry(const Array& out, const Array& index, int dim, Size slots, Ignored ignored);

}  // namespace stridewise
