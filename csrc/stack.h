// Kernels keep their plans on the stack, and so need more of it than some threads have.
#pragma once

#include "array.h"

namespace stridewise {

// Whether the calling thread has enough stack left for any kernel.
bool has_room_for_a_kernel();

// The stack of each thread that we start.
constexpr Size thread_stack = 1 << 20;

}  // namespace stridewise
