// The settings of the thread pool.
#include "cpus.h"
#include "pool.h"
#include "python/bindings.h"

// threadpoolctl tells a library by its file's name and a symbol that it exports.
extern "C" [[gnu::visibility("default")]] void stridewise_thread_pool() {}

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
  m.def("usable_cpus", [] { return Cpus::usable().count(); });
  m.def("set_single_threaded", set_single_threaded);
}

}  // namespace stridewise
