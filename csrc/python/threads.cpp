// The settings of the thread pool.
#include "pool.h"
#include "python/bindings.h"

namespace stridewise {

void define_threads(nb::module_& m) {
  m.def("set_threads", [](int threads) { settings.threads = std::max(threads, 1); });
  m.def("get_threads", [] { return settings.threads.load(); });
  m.def("set_single_threaded", set_single_threaded);
}

}  // namespace stridewise
