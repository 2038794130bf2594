// The native module, put together from its parts.
#define STRIDEWISE_IMPORTS_NUMPY
#include <exception>

#include "python/bindings.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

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
  // Whether the processor has all that the AVX2 module is built for.
  m.def("has_avx2", []() -> bool {
#ifdef __x86_64__
    unsigned eax, ebx, ecx, edx;  // Clang's builtin has only lately learned of F16C
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C) && (ecx & bit_FMA);
#else
    return false;
#endif
  });
}
