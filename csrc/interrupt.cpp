#include "interrupt.h"

#include <pthread.h>
#include <signal.h>

#include <exception>

namespace stridewise {
namespace {

bool has_scope = false;
std::atomic<bool> passes_on{false};
struct sigaction pythons;

// A thread_local would be allocated by malloc, which a worker must not call.
const pthread_key_t stoppable_key = [] {
  pthread_key_t key;
  if (pthread_key_create(&key, nullptr) != 0) std::terminate();
  return key;
}();

void on_interrupt(int number) {
  if (passes_on) pythons.sa_handler(number);
  interrupt_has_come = true;
}

void end_scope() {
  sigaction(SIGINT, &pythons, nullptr);
  set_stoppable(false);
  has_scope = false;
}

// If another thread forks during a call, the child has no thread to end the scope.
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, [] {
  if (has_scope) end_scope();
  interrupt_has_come = false;
});

}  // namespace

bool is_stoppable() { return pthread_getspecific(stoppable_key) != nullptr; }

void set_stoppable(bool stoppable) {
  pthread_setspecific(stoppable_key, stoppable ? &stoppable_key : nullptr);
}

InterruptScope::InterruptScope(bool stops) {
  if (has_scope) return;
  sigaction(SIGINT, nullptr, &pythons);
  if (pythons.sa_flags & SA_SIGINFO || pythons.sa_handler == SIG_DFL ||
      pythons.sa_handler == SIG_IGN) {
    return;
  }
  is_active_ = has_scope = true;
  passes_on = stops;
  interrupt_has_come = false;
  set_stoppable(stops);
  struct sigaction ours = pythons;
  ours.sa_handler = on_interrupt;
  sigaction(SIGINT, &ours, nullptr);
}

InterruptScope::~InterruptScope() {
  if (!is_active_) return;
  end_scope();
  if (interrupt_has_come.exchange(false) && !passes_on) pythons.sa_handler(SIGINT);
}

}  // namespace stridewise
