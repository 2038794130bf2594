// The native module, put together from its parts.
#define STRIDEWISE_IMPORTS_NUMPY
#include <exception>

#include "python/bindings.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

// Whether the processor has all that the AVX2 module is built for. It is asked directly, since
// __builtin_cpu_supports finds nothing in a library that Zig has linked.
static bool has_avx2() {
#ifdef __x86_64__
  constexpr unsigned wanted = bit_OSXSAVE | bit_AVX | bit_F16C | bit_FMA, vector_registers = 0b110;
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & wanted) != wanted) return false;
  asm volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));  // the registers that the system saves
  if ((eax & vector_registers) != vector_registers) return false;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_AVX2);
#else
  return false;
#endif
}

#define DEFINE_MODULE(name) NB_MODULE(name, m)
DEFINE_MODULE(STRIDEWISE_MODULE) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();

  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const std::bad_alloc&) {
      PyErr_SetString(PyExc_MemoryError, "stridewise cannot allocate a kernel's scratch space");
    }
  });

  stridewise::define_kernels(m);
  stridewise::define_groups(m);
  stridewise::define_borrowing(m);
  stridewise::define_dispatch(m);
  stridewise::define_reuse(m);
  stridewise::define_torch(m);
  stridewise::define_threads(m);
  m.def("has_avx2", has_avx2);
}
