// The settings of the thread pool, and how its work is interrupted.
#include "cpus.h"
#include "pool.h"
#include "python/bindings.h"

// threadpoolctl tells a library by its file's name and a symbol that it exports.
extern "C" NB_EXPORT void stridewise_thread_pool() {}

namespace stridewise {

void define_threads(nb::module_& m) {
  m.def("set_threads", [](int threads) { settings.threads = std::max(threads, 1); });
  m.def("get_threads", [] { return settings.threads.load(); });
  m.def("borrow_threads", [](std::uintptr_t parallel_for, int count) {
    using Function = decltype(BorrowedThreads::parallel_for);
    BorrowedThreads earlier =
        borrow_threads({reinterpret_cast<Function>(parallel_for), std::max(count, 1)});
    return nb::make_tuple(reinterpret_cast<std::uintptr_t>(earlier.parallel_for), earlier.count);
  });
  m.def("usable_cpus", [] { return usable_cpus().count(); });
  m.def("set_single_threaded", set_single_threaded);
  m.def("call_in_interrupt_scope", [](nb::handle function, bool stops) {
    InterruptScope scope(stops);
    return function();
  });
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const Interrupted&) {
      if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
    }
  });
}

}  // namespace stridewise
