// Describing NumPy's arrays to a kernel, and running it without the GIL.
#pragma once

#include <chrono>
#include <cstring>
#include <exception>
#include <thread>

#include "launch.h"
#include "python/bindings.h"

namespace stridewise {

inline bool is_bfloat16(PyTypeObject* type) {
  static PyTypeObject* known = nullptr;  // NumPy keeps a registered type alive for good
  if (!known && std::strcmp(nb::type_name(type).c_str(), "ml_dtypes.bfloat16") == 0) known = type;
  return type == known;
}

inline DType dtype_of(PyArrayObject* array) {
  PyArray_Descr* descr = PyArray_DESCR(array);
  if (!PyArray_ISNOTSWAPPED(array)) return DType::opaque;
  if (PyTypeNum_ISUSERDEF(descr->type_num)) {
    return is_bfloat16(descr->typeobj) ? DType::bfloat16 : DType::opaque;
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
    // On Windows and on Apple's processors a long double is a double, and NumPy calls them equal.
    case NPY_LONGDOUBLE: return PyArray_ITEMSIZE(array) == 8 ? DType::float64 : DType::opaque;
    case NPY_CLONGDOUBLE: return PyArray_ITEMSIZE(array) == 16 ? DType::complex128 : DType::opaque;
    default: return DType::opaque;
  }
  // clang-format on
}

enum Access { reads, writes };

// The shape is copied, because another thread may set the array's once the GIL is released.
inline void describe(Array& array, nb::handle object, Access access = reads) {
  if (object.is_none()) return;
  PyArrayObject* source = as_numpy(object);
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

inline Array array_of(nb::handle object, Access access = reads) {
  Array array;
  describe(array, object, access);
  return array;
}

// Runs a kernel without the GIL, unless it is so small that taking the GIL back would cost more.
template <class Kernel>
void run(Size elements, Kernel kernel) {
  if (elements < 512) return launch(kernel);
  PyThreadState* state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    launch(kernel);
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
inline Size work(const Array& array) {
  Size elements = ceil_div(array.itemsize, 16);
  for (int d = 0; d < array.ndim; ++d) elements *= std::max<Size>(array.shape[d], 1);
  return elements;
}

}  // namespace stridewise
