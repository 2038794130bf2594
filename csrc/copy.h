#pragma once

#include "plan.h"

namespace stridewise {

// Same shape and itemsize, any strides, no overlap.
void copy(const Array& target, const Array& source);

// The same on bare memory, with each axis's steps given as (target, source).
void copy(char* target, const char* source, Axes axes, Size itemsize);

}  // namespace stridewise
