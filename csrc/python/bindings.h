// What the parts of the native module share. Arrays are read straight from NumPy's own structs, so
// none is ever converted, and bfloat16 needs no buffer format.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL stridewise_numpy_api
#ifndef STRIDEWISE_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "array.h"
#include "python/dlpack.h"

namespace nb = nanobind;

namespace stridewise {

inline PyArrayObject* as_numpy(nb::handle object) {
  require(PyArray_Check(object.ptr()), "expected a NumPy array");
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

// A view of a tensor's memory, which must lie below address `end`. It has no owner yet.
nb::object view_of(const dlpack::Tensor& tensor, nb::handle dtypes, std::uint64_t end);

void define_kernels(nb::module_& module);
void define_groups(nb::module_& module);
void define_borrowing(nb::module_& module);
void define_dispatch(nb::module_& module);
void define_reuse(nb::module_& module);
void define_torch(nb::module_& module);
void define_threads(nb::module_& module);

}  // namespace stridewise
