// How a kernel is called from a thread that is not ours.
#pragma once

#include "blocks.h"
#include "pool.h"
#include "stack.h"

namespace stridewise {

// Calls kernel(), on another thread if this one has too little stack left.
template <class Kernel>
void launch(const Kernel& kernel) {
  if (has_room_for_a_kernel()) return kernel();
  auto call = [&kernel, off = is_keeping_off()] {
    set_keeping_off(off);
    kernel();
  };
  run_on_new_thread([](const void* body) { (*static_cast<const decltype(call)*>(body))(); }, &call);
}

}  // namespace stridewise
