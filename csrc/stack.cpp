#include "stack.h"

#include <cstddef>
#include <cstdint>

namespace stridewise {
namespace {

// The deepest chain of calls, a transpose within a strip of a reduction, takes about half of this.
constexpr std::size_t kernel_stack = 448 << 10;
constexpr std::size_t thread_stack = 1 << 20;

constexpr std::uintptr_t not_asked = 0, unknown = 1;

std::uintptr_t lowest_address_of_stack() {
  pthread_t self = pthread_self();
#ifdef __APPLE__
  return std::uintptr_t(pthread_get_stackaddr_np(self)) - pthread_get_stacksize_np(self);
#else
  pthread_attr_t attributes;
  if (pthread_getattr_np(self, &attributes) != 0) return unknown;
  void* lowest;
  std::size_t size;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return std::uintptr_t(lowest);
#endif
}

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
  thread_local std::uintptr_t lowest = not_asked;
  if (lowest == not_asked) lowest = lowest_address_of_stack();
  return std::uintptr_t(__builtin_frame_address(0)) - lowest >= kernel_stack;
}

std::optional<pthread_t> start_thread(void* (*run)(void*), void* context) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, thread_stack);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, run, context);
  pthread_attr_destroy(&attributes);
  return error == 0 ? std::optional(thread) : std::nullopt;
}

}  // namespace stridewise
