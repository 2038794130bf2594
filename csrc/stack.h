// Kernels keep their plans on the stack, and so need more of it than some threads have.
#pragma once

#include <pthread.h>

#include <optional>

namespace stridewise {

// Whether the calling thread has enough stack left for any kernel.
bool has_room_for_a_kernel();

// Starts a thread that has, if the system allows one more.
std::optional<pthread_t> start_thread(void* (*run)(void*), void* context);

}  // namespace stridewise
