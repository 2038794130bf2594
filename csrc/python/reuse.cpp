// NumPy arrays over blocks that are kept for reuse. NumPy's allocator hook (NEP 49) makes them
// ordinary arrays: each owns its data, can grow, and hands its block back when it is freed.
#include <algorithm>
#include <cstring>

#include "blocks.h"
#include "python/bindings.h"

namespace stridewise {
namespace {

void* allocate(void*, std::size_t bytes) { return acquire_block(bytes); }

void* allocate_zeros(void*, std::size_t count, std::size_t itemsize) {
  char* data = acquire_block(count * itemsize);
  return data ? std::memset(data, 0, count * itemsize) : nullptr;
}

void deallocate(void*, void* data, std::size_t) {
  if (data) release_block(static_cast<char*>(data));
}

void* reallocate(void*, void* old, std::size_t bytes) {
  char* data = acquire_block(bytes);
  if (!data || !old) return data;
  std::memcpy(data, old, std::min<Size>(bytes, block_size(static_cast<char*>(old))));
  release_block(static_cast<char*>(old));
  return data;
}

PyDataMem_Handler handler{
    "stridewise", 1, {nullptr, allocate, allocate_zeros, reallocate, deallocate}};

nb::object swap_handler(nb::handle capsule) {
  nb::object earlier = nb::steal(PyDataMem_SetHandler(capsule.ptr()));
  if (!earlier) throw nb::python_error();
  return earlier;
}

char* address(std::uintptr_t number) { return reinterpret_cast<char*>(number); }

}  // namespace

void define_reuse(nb::module_& m) {
  m.attr("block_handler") = nb::capsule(&handler, "mem_handler");
  m.attr("smallest_kept_block") = smallest_kept_block;
  m.def("swap_handler", swap_handler);
  m.def("keeps", keeps);
  m.def("set_keep_limit", set_keep_limit);
  m.def("set_keeping_off", set_keeping_off);
  m.def("give_back_idle_blocks", give_back_idle_blocks);
  m.def("idle_bytes", idle_bytes);
  m.def("reserve", [](std::uintptr_t data, Size bytes) { return reserve(address(data), bytes); });
  m.def("unreserve", [](std::uintptr_t data, Size bytes) { unreserve(address(data), bytes); });
}

}  // namespace stridewise
