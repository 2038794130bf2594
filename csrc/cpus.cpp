#include "cpus.h"

namespace stridewise {
namespace {

constexpr int most_cpus = int(os::CpuSet().size());

// A function of the OpenMP that another library has loaded, or null.
template <class Function>
Function* openmp(const char* name) {
  return reinterpret_cast<Function*>(os::find_function(name));
}

os::CpuSet with_other_places(const os::CpuSet& own) {
  auto binds = openmp<int()>("omp_get_proc_bind"), places = openmp<int()>("omp_get_num_places");
  auto size_of_place = openmp<int(int)>("omp_get_place_num_procs");
  auto list_place = openmp<void(int, int*)>("omp_get_place_proc_ids");
  if (!binds || !places || !size_of_place || !list_place || !binds()) return own;
  os::CpuSet all;
  bool bound = false;
  for (int p = 0; p < places(); ++p) {
    int numbers[most_cpus], size = size_of_place(p);
    if (size > most_cpus) return own;
    list_place(p, numbers);
    os::CpuSet place;
    for (int k = 0; k < size; ++k) {
      if (numbers[k] < most_cpus) place[numbers[k]] = true;
    }
    all |= place;
    if (p == 0) bound = place == own;
  }
  return bound ? all : own;
}

}  // namespace

os::CpuSet usable_cpus() {
  thread_local os::CpuSet last_own, last_usable;
  const os::CpuSet own = os::allowed_cpus();
  if (own != last_own) last_usable = with_other_places(last_own = own);
  return last_usable;
}

os::CpuSet without_current(os::CpuSet cpus) {
  const int current = os::current_cpu();
  if (cpus.count() > 1 && 0 <= current && current < most_cpus) cpus[current] = false;
  return cpus;
}

}  // namespace stridewise
