// The CPUs that a call may use. Only Linux says which those are.
#pragma once

#include <pthread.h>
#include <sched.h>

namespace stridewise {

class Cpus {
 public:
  // Those that the calling thread may run on now. If OpenMP has bound it to the first of its
  // places, as OMP_PROC_BIND does to the thread that imports torch, those of all the places.
  static Cpus usable();

  // 0 if they are not known.
  int count() const;

  // All but the one that the calling thread is on, unless that would leave none.
  Cpus without_current() const;

  void confine(pthread_t thread) const;

  bool operator==(const Cpus& other) const;

#ifdef __linux__
 private:
  Cpus with_other_places() const;

  cpu_set_t set_{};
#endif
};

}  // namespace stridewise
