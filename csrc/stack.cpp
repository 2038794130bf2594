#include "stack.h"

#include <cstddef>
#include <cstdint>

#include "system.h"

namespace stridewise {
namespace {

// The deepest chain of calls, a transpose within a strip of a reduction, takes about half of this.
constexpr std::size_t kernel_stack = 448 << 10;

[[gnu::noinline]] bool reach_down() {
  volatile char frame[kernel_stack * 3 / 4];  // past any call, yet within the room that is known
  frame[0] = 1;
  return frame[0];
}

// The main thread's stack grows on demand, which kills the process if its address space has run out
// by then. It never shrinks.
[[maybe_unused]] const bool grown_at_start = has_room_for_a_kernel() && reach_down();

}  // namespace

bool has_room_for_a_kernel() {
  thread_local const std::uintptr_t lowest = os::lowest_address_of_stack();
  return std::uintptr_t(__builtin_frame_address(0)) - lowest >= kernel_stack;
}

}  // namespace stridewise
