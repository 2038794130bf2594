// Ctrl-C during a kernel. Python notices a signal only between its own instructions, so for the
// length of a call a handler of ours goes in front of Python's.
#pragma once

#include <atomic>

#include "array.h"

namespace stridewise {

// What a kernel throws when it stops, with its target partly written.
struct Interrupted {};

// While one of these lives, SIGINT either stops the kernels that this thread calls, or is held back
// until the end. Only the main thread may make one. One made inside another does nothing.
class InterruptScope {
 public:
  explicit InterruptScope(bool stops);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;

 private:
  bool is_active_ = false;
};

// Whether this thread works for a call that SIGINT stops. The pool hands that on to its workers.
bool is_stoppable();
void set_stoppable(bool stoppable);

inline std::atomic<bool> interrupt_has_come{false};

// A loop that has no pauses of its own stops to check after about this many bytes.
constexpr Size work_between_checks = 16 << 20;

// Kernels call this every so often. It costs one load.
inline void stop_if_interrupted() {
  if (__builtin_expect(interrupt_has_come.load(std::memory_order_relaxed), 0) && is_stoppable())
    throw Interrupted{};
}

}  // namespace stridewise
