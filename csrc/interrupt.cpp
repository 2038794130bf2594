#include "interrupt.h"

#include "system.h"

namespace stridewise {
namespace {

bool has_scope = false;
std::atomic<bool> passes_on{false};
const os::ThreadLocal stoppable_mark;

void on_interrupt() {
  if (passes_on) os::pass_interrupt_on();
  interrupt_has_come = true;
}

void end_scope() {
  os::stop_intercepting_interrupts();
  set_stoppable(false);
  has_scope = false;
}

// If another thread forks during a call, the child has no thread to end the scope.
[[maybe_unused]] const bool has_fork_hook = [] {
  os::at_fork(nullptr, nullptr, [] {
    if (has_scope) end_scope();
    interrupt_has_come = false;
  });
  return true;
}();

}  // namespace

bool is_stoppable() { return stoppable_mark.get(); }

void set_stoppable(bool stoppable) { stoppable_mark.set(stoppable); }

InterruptScope::InterruptScope(bool stops) {
  if (has_scope) return;
  passes_on = stops;
  interrupt_has_come = false;
  is_active_ = has_scope = os::intercept_interrupts(on_interrupt);
  if (is_active_) set_stoppable(stops);
}

InterruptScope::~InterruptScope() {
  if (!is_active_) return;
  end_scope();
  if (interrupt_has_come.exchange(false) && !passes_on) os::pass_interrupt_on();
}

}  // namespace stridewise
