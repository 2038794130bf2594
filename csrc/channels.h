#pragma once

#include "plan.h"

namespace stridewise {

// Copies elements of `width` bytes along simplified (target, source) axes, if one side has a few
// interleaved channels and the other a plane for each. Otherwise does nothing and returns false.
bool try_channels(char* target, const char* source, const Axes& axes, Size width);

}  // namespace stridewise
