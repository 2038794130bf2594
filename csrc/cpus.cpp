#include "cpus.h"

#include <dlfcn.h>

namespace stridewise {

#ifdef __linux__
namespace {

// A function of the OpenMP that another library has loaded, or null.
template <class Function>
Function* openmp(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

Cpus Cpus::usable() {
  thread_local Cpus last_own, last_usable;
  Cpus own;
  if (sched_getaffinity(0, sizeof own.set_, &own.set_) != 0) return {};
  if (own == last_own) return last_usable;
  last_own = own;
  return last_usable = own.with_other_places();
}

Cpus Cpus::with_other_places() const {
  auto binds = openmp<int()>("omp_get_proc_bind"), places = openmp<int()>("omp_get_num_places");
  auto size_of_place = openmp<int(int)>("omp_get_place_num_procs");
  auto list_place = openmp<void(int, int*)>("omp_get_place_proc_ids");
  if (!binds || !places || !size_of_place || !list_place || !binds()) return *this;
  Cpus all;
  bool bound = false;
  for (int p = 0; p < places(); ++p) {
    int numbers[CPU_SETSIZE], size = size_of_place(p);
    if (size > CPU_SETSIZE) return *this;
    list_place(p, numbers);
    Cpus place;
    for (int k = 0; k < size; ++k) CPU_SET(numbers[k], &place.set_);
    CPU_OR(&all.set_, &all.set_, &place.set_);
    if (p == 0) bound = place == *this;
  }
  return bound ? all : *this;
}

int Cpus::count() const { return CPU_COUNT(&set_); }

Cpus Cpus::without_current() const {
  Cpus others = *this;
  if (count() > 1) CPU_CLR(sched_getcpu(), &others.set_);
  return others;
}

void Cpus::confine(pthread_t thread) const {
  if (count() > 0) pthread_setaffinity_np(thread, sizeof set_, &set_);
}

bool Cpus::operator==(const Cpus& other) const { return CPU_EQUAL(&set_, &other.set_); }

#else

Cpus Cpus::usable() { return {}; }
int Cpus::count() const { return 0; }
Cpus Cpus::without_current() const { return {}; }
void Cpus::confine(pthread_t) const {}
bool Cpus::operator==(const Cpus&) const { return true; }

#endif

}  // namespace stridewise
