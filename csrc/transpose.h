#pragma once

#include "plan.h"

namespace stridewise {

// Copies elements of `width` bytes along simplified (target, source) axes, if the two sides are
// packed along different axes. Otherwise does nothing and returns false.
bool try_transpose(char* target, const char* source, Axes axes, Size width);

}  // namespace stridewise
