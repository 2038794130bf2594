// The CPUs that a call may use.
#pragma once

#include "system.h"

namespace stridewise {

// Those that the calling thread may run on now, or none if they are not known. If OpenMP has bound
// it to the first of its places, as OMP_PROC_BIND does to the thread that imports torch, those of
// all the places.
os::CpuSet usable_cpus();

// All but the one that the calling thread is on, unless that would leave none.
os::CpuSet without_current(os::CpuSet cpus);

}  // namespace stridewise
