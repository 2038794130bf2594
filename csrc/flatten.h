// Index arrays whose negative values count from the end, and several of which name one slot.
#pragma once

#include <vector>

#include "index.h"

namespace stridewise {

struct IndexPart {
  Array index;  // each value must lie in [-size, size)
  Size size;
  Size step;  // how many slots one position along its dim is from the next
  Ignored ignored;
};

// slots = first + the sum of each part's position times its step, or -1 where any part holds its
// ignored value. slots is int64, and every index has its shape.
// Throws std::out_of_range on a bad index, with slots partly written.
void flatten_indices(const Array& slots, const std::vector<IndexPart>& parts, Size first);

// Throws std::out_of_range unless every value lies in [-size, size) or is ignored.
void check_wrapping_index(const Array& index, Size size, Ignored ignored);

}  // namespace stridewise
