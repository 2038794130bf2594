// The loops over a call's operands that every call makes. In Python they would cost more than a
// small call's kernel does.
#include <string>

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

// Appends numbers in as few bytes as they need, since a key is hashed on every call.
class Key {
 public:
  Key() { bytes_.reserve(usual_length); }
  void add(std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += char(number | 0x80);
    bytes_ += char(number);
  }
  void add_address(const void* object) {
    bytes_.append(reinterpret_cast<const char*>(&object), sizeof object);
  }
  nb::bytes bytes() const { return nb::bytes(bytes_.data(), bytes_.size()); }

 private:
  static constexpr int usual_length = 120;
  std::string bytes_;
};

void add_array(Key& key, nb::handle array) {
  if (array.is_none()) return key.add(0);
  if (PyArray_Check(array.ptr())) {
    PyArrayObject* numpy = as_numpy(array);
    key.add(2 + PyArray_NDIM(numpy));
    key.add_address(PyArray_DESCR(numpy));
    for (int d = 0; d < PyArray_NDIM(numpy); ++d) key.add(PyArray_DIM(numpy, d));
    return;
  }
  nb::tuple shape(nb::getattr(array, "shape"));
  key.add(1);
  key.add_address(Py_TYPE(array.ptr()));
  key.add_address(nb::getattr(array, "dtype").ptr());
  key.add(shape.size());
  for (nb::handle size : shape) key.add(nb::cast<Size>(nb::int_(size)));
}

// A list or a tuple, whose items are read with no change to their reference counts.
class Items {
 public:
  explicit Items(nb::handle sequence)
      : sequence_(sequence.ptr()), is_tuple_(PyTuple_Check(sequence_)) {
    require(is_tuple_ || PyList_Check(sequence_), "expected a list or a tuple");
  }
  Size size() const { return Py_SIZE(sequence_); }
  nb::handle operator[](Size k) const {
    return is_tuple_ ? PyTuple_GetItem(sequence_, k) : PyList_GetItem(sequence_, k);
  }

 private:
  PyObject* sequence_;
  bool is_tuple_;
};

// Bytes that are equal for two calls if these objects are the same, and each array has the same
// shape and dtype object. Whoever keeps the bytes must keep those objects alive.
nb::bytes signature(nb::handle primitive, nb::handle framework, nb::handle operands,
                    nb::handle target) {
  Items arrays(operands);
  Key key;
  key.add_address(primitive.ptr());
  key.add_address(framework.ptr());
  for (Size k = 0; k < arrays.size(); ++k) add_array(key, arrays[k]);
  add_array(key, target);
  return key.bytes();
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

// Whether the target is writable and packed, and its addresses lie outside those of the arrays,
// or of all but the first. Anything else takes a closer look, which is done in Python.
bool stands_apart(nb::handle target, nb::handle operands, bool but_first) {
  PyArrayObject* written = as_numpy(target);
  if (!PyArray_ISWRITEABLE(written) || !PyArray_ISONESEGMENT(written)) return false;
  Addresses own = addresses_of(written);
  Items arrays(operands);
  for (Size k = but_first; k < arrays.size(); ++k) {
    nb::handle array = arrays[k];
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
