// The loops over a call's operands that every call makes. In Python they would cost more than a
// small call's kernel does.
#include <cstring>
#include <vector>

#include "python/bindings.h"

namespace stridewise {
namespace {

// The operands themselves if each is a plain NumPy array or None, and otherwise None.
nb::object if_all_numpy(nb::tuple operands) {
  for (nb::handle operand : operands) {
    if (!operand.is_none() && !PyArray_CheckExact(operand.ptr())) return nb::none();
  }
  return operands;
}

// Bytes that are equal for two calls if these objects are the same, and each array has the same
// type, shape and dtype object. Whoever keeps the bytes must keep those objects alive.
nb::bytes signature(nb::handle primitive, nb::handle host, nb::handle arrays, nb::handle target) {
  static thread_local std::vector<std::intptr_t> spare;
  // Reading `shape` may run Python code that calls this again, so the buffer is taken away.
  std::vector<std::intptr_t> words = std::move(spare);
  words.clear();
  auto add_object = [&](const void* object) {
    words.push_back(reinterpret_cast<std::intptr_t>(object));
  };
  auto add_array = [&](nb::handle array) {
    add_object(Py_TYPE(array.ptr()));
    if (PyArray_Check(array.ptr())) {
      PyArrayObject* numpy = as_numpy(array);
      add_object(PyArray_DESCR(numpy));
      words.insert(words.end(), PyArray_DIMS(numpy), PyArray_DIMS(numpy) + PyArray_NDIM(numpy));
    } else if (!array.is_none()) {
      add_object(nb::getattr(array, "dtype").ptr());
      for (nb::handle size : nb::getattr(array, "shape")) {
        words.push_back(nb::cast<Size>(nb::int_(size)));
      }
    }
    words.push_back(-1);  // no size is negative, so this ends the shape
  };
  add_object(primitive.ptr());
  add_object(host.ptr());
  for (std::size_t k = 0, count = nb::len(arrays); k < count; ++k) add_array(arrays[k]);
  add_array(target);
  nb::bytes key(words.data(), words.size() * sizeof words[0]);
  spare = std::move(words);
  return key;
}

struct Addresses {
  std::uintptr_t first, end;
};

Addresses addresses_of(PyArrayObject* array) {
  auto start = reinterpret_cast<std::uintptr_t>(PyArray_DATA(array));
  Addresses range{start, start + PyArray_ITEMSIZE(array)};
  for (int d = 0; d < PyArray_NDIM(array); ++d) {
    if (PyArray_DIM(array, d) == 0) return {start, start};
    npy_intp stride = PyArray_STRIDE(array, d);
    (stride < 0 ? range.first : range.end) += std::uintptr_t(stride) * (PyArray_DIM(array, d) - 1);
  }
  return range;
}

// Whether the target is writable and packed, and its addresses lie outside those of the arrays
// from `first` on. Anything else takes a closer look, which is done in Python.
bool stands_apart(nb::handle target, nb::handle arrays, std::size_t first) {
  PyArrayObject* written = as_numpy(target);
  if (!PyArray_ISWRITEABLE(written) || !PyArray_ISONESEGMENT(written)) return false;
  Addresses own = addresses_of(written);
  for (std::size_t k = first, count = nb::len(arrays); k < count; ++k) {
    nb::object array = arrays[k];
    if (!PyArray_Check(array.ptr())) continue;
    Addresses other = addresses_of(as_numpy(array));
    if (other.first < own.end && own.first < other.end) return false;
  }
  return true;
}

}  // namespace

void define_dispatch(nb::module_& m) {
  m.def("if_all_numpy", if_all_numpy);
  m.def("signature", signature, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  m.def("stands_apart", stands_apart);
}

}  // namespace stridewise
