// The native module. Arrays are read straight from NumPy's own structs, so none is ever converted,
// and bfloat16 needs no buffer format.
#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <chrono>
#include <exception>
#include <thread>

#include "copy.h"
#include "gather.h"
#include "index.h"
#include "python/dlpack.h"
#include "reduce/reduce.h"
#include "row_dot.h"
#include "softmax.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace stridewise {
namespace {

DType dtype_of(PyArrayObject* array) {
  PyArray_Descr* descr = PyArray_DESCR(array);
  if (!PyArray_ISNOTSWAPPED(array)) return DType::opaque;
  if (PyTypeNum_ISUSERDEF(descr->type_num)) {
    bool bfloat16 = std::strcmp(descr->typeobj->tp_name, "ml_dtypes.bfloat16") == 0;
    return bfloat16 ? DType::bfloat16 : DType::opaque;
  }
  auto of_size = [&](DType narrowest, int bytes) {
    return DType(int(narrowest) + __builtin_ctzll(PyArray_ITEMSIZE(array) / bytes));
  };
  if (PyArray_ISSIGNED(array)) return of_size(DType::int8, 1);
  if (PyArray_ISUNSIGNED(array) || PyArray_ISBOOL(array)) return of_size(DType::uint8, 1);
  // clang-format off
  switch (descr->type_num) {
    case NPY_HALF: return DType::float16;
    case NPY_FLOAT: return DType::float32;
    case NPY_DOUBLE: return DType::float64;
    case NPY_CFLOAT: return DType::complex64;
    case NPY_CDOUBLE: return DType::complex128;
    default: return DType::opaque;
  }
  // clang-format on
}

enum Access { reads, writes };

// The shape is copied, because another thread may set the array's once the GIL is released.
void describe(Array& array, nb::handle object, Access access = reads) {
  if (object.is_none()) return;
  require(PyArray_Check(object.ptr()), "expected a NumPy array");
  auto* source = reinterpret_cast<PyArrayObject*>(object.ptr());
  require(!PyDataType_REFCHK(PyArray_DESCR(source)), "the dtype holds references");
  require(access == reads || PyArray_ISWRITEABLE(source), "the target is read-only");
  array.data = PyArray_BYTES(source);
  array.dtype = dtype_of(source);
  array.itemsize = PyArray_ITEMSIZE(source);
  array.ndim = PyArray_NDIM(source);
  for (int d = 0; d < array.ndim; ++d) {
    array.shape[d] = PyArray_DIM(source, d);
    // The stride of a unit axis may be anything, even large enough to overflow.
    array.strides[d] = array.shape[d] > 1 ? PyArray_STRIDE(source, d) : 0;
  }
}

Array array_of(nb::handle object, Access access = reads) {
  Array array;
  describe(array, object, access);
  return array;
}

// Runs a kernel without the GIL, unless it is so small that taking the GIL back would cost more.
template <class Kernel>
void run(Size elements, Kernel kernel) {
  if (elements < 512) return kernel();
  PyThreadState* state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    kernel();
  } catch (...) {
    error = std::current_exception();
  }
  // During interpreter exit, Python ends a daemon thread that asks for the GIL by unwinding its
  // stack, which would abort the process in nanobind. Sleep until the exit instead.
  struct SleepIfUnwound {
    bool unwound = true;
    ~SleepIfUnwound() {
      while (unwound) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.unwound = false;
  if (error) std::rethrow_exception(error);
}

// Zero-length axes count as 1: the other operands may still be long.
Size work(const Array& array) {
  Size elements = ceil_div(array.itemsize, 16);
  for (int d = 0; d < array.ndim; ++d) elements *= std::max<Size>(array.shape[d], 1);
  return elements;
}

dlpack::Managed* unopened(nb::handle capsule) {
  auto* managed = static_cast<dlpack::Managed*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!managed) throw nb::python_error();
  return managed;
}

nb::object from_capsule(nb::handle capsule, nb::callable dtype_for, std::uint64_t end) {
  dlpack::Managed* managed = unopened(capsule);
  const dlpack::Tensor& tensor = managed->tensor;
  require(dlpack::is_host_memory(tensor.device), "it is not in CPU memory");
  require(tensor.ndim <= max_dims, "it has more than 64 dims");
  require(tensor.type.lanes == 1, "its dtype is not supported");
  nb::object dtype = dtype_for(tensor.type.code, tensor.type.bits);
  require(PyArray_DescrCheck(dtype.ptr()), "expected a dtype");

  npy_intp shape[max_dims], strides[max_dims];
  for (int d = 0; d < tensor.ndim; ++d) {
    shape[d] = tensor.shape[d];
    if (tensor.strides) strides[d] = std::uint64_t(tensor.strides[d]) * (tensor.type.bits / 8);
  }
  // Given no data, NumPy would allocate some, and the array would be no view.
  static char nothing[16];
  bool empty = std::find(shape, shape + tensor.ndim, 0) != shape + tensor.ndim;
  require(tensor.data || empty, "its storage has no memory");
  char* data = empty ? nothing : static_cast<char*>(tensor.data) + tensor.byte_offset;
  std::uint64_t reach = reinterpret_cast<std::uintptr_t>(data) + tensor.type.bits / 8;
  for (int d = 0; d < tensor.ndim && tensor.strides; ++d) {
    reach += std::uint64_t(shape[d] - 1) * std::max<npy_intp>(strides[d], 0);
  }
  require(empty || reach <= end, "it reaches past the end of its storage");
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype.release().ptr()), tensor.ndim, shape,
      tensor.strides ? strides : nullptr, data, NPY_ARRAY_WRITEABLE, nullptr));
  if (!array) throw nb::python_error();
  nb::capsule owner(managed, [](void* pointer) noexcept {
    auto* finished = static_cast<dlpack::Managed*>(pointer);
    if (finished->deleter) finished->deleter(finished);
  });
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr());
  return array;
}

}  // namespace
}  // namespace stridewise

#define DEFINE_MODULE(name) NB_MODULE(name, m)
DEFINE_MODULE(STRIDEWISE_MODULE) {
  using namespace stridewise;
  using Object = nb::handle;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();

  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const std::bad_alloc&) {
      PyErr_SetString(PyExc_MemoryError, "stridewise cannot allocate a kernel's scratch space");
    }
  });

  m.def("copy", [](Object target, Object source) {
    Array to = array_of(target, writes), from = array_of(source);
    run(work(to), [&] { copy(to, from); });
  });
  m.def("gather", [](Object out, Object input, int dim, Object index) {
    Array to = array_of(out, writes), from = array_of(input), by = array_of(index);
    run(work(to), [&] { gather(to, from, dim, by); });
  });
  m.def(
      "reduce",
      [](int reducer, int dim, bool include_self, Object target, Object source, Object index,
         Object start, Object weight, Object take, Object offsets, Object order, Object sorted_take,
         Object arg) {
        Reduction r;
        r.reducer = Reducer(reducer), r.dim = dim, r.include_self = include_self;
        describe(r.target, target, writes), describe(r.arg, arg, writes);
        describe(r.source, source), describe(r.index, index), describe(r.start, start);
        describe(r.weight, weight), describe(r.take, take);
        describe(r.offsets, offsets), describe(r.order, order),
            describe(r.sorted_take, sorted_take);
        run(std::max({work(r.target), work(r.source), work(r.index)}), [&] { reduce(r); });
      },
      "reducer"_a, "dim"_a, "include_self"_a, "target"_a, "source"_a, "index"_a, "start"_a.none(),
      "weight"_a.none(), "take"_a = nb::none(), "offsets"_a = nb::none(), "order"_a = nb::none(),
      "sorted_take"_a = nb::none(), "arg"_a = nb::none());
  m.def("check_index", [](Object index, Size limit) {
    Array values = array_of(index);
    run(work(values), [&] { check_index(values, limit); });
  });
  m.def("sort_index", [](Object index, Object offsets, Object order) {
    Array by = array_of(index), starts = array_of(offsets, writes), to = array_of(order, writes);
    run(std::max(work(by), work(starts)), [&] { sort_index(by, starts, to); });
  });
  m.def("softmax_step", [](Object out, Object scores, Object table, Object index, int step) {
    Array to = array_of(out, writes), x = array_of(scores), y = array_of(table);
    Array by = array_of(index);
    run(work(to), [&] { softmax_step(to, x, y, by, SoftmaxStep(step)); });
  });
  m.def("row_dot", [](Object out, int dim, Object left, Object lefts, Object right, Object rights) {
    Array to = array_of(out, writes), x = array_of(left), y = array_of(right);
    Array xs = array_of(lefts), ys = array_of(rights);
    run(std::max(work(to), work(x)), [&] { row_dot(to, dim, x, xs, y, ys); });
  });

  m.def("from_capsule", from_capsule);
  m.def("mark_bfloat16",
        [](Object capsule) { unopened(capsule)->tensor.type.code = dlpack::bfloat; });
  m.def("advise_huge_pages", [](Object fresh) {
    Array array = array_of(fresh);
    advise_huge_pages(array.data, array.size() * array.itemsize);
  });

  m.def("set_threads", [](int threads) { settings.threads = std::max(threads, 1); });
  m.def("get_threads", [] { return settings.threads.load(); });
  m.def("set_single_threaded", set_single_threaded);
  m.def("swap_sizes", [](Size grain, Size cache) {
    require(grain > 0 && cache >= 8, "sizes must be positive");
    return nb::make_tuple(settings.grain.exchange(grain), settings.cache.exchange(cache));
  });
  m.def("has_avx2", []() -> bool {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
  });
}
