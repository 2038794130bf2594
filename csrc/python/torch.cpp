// What the usual call does with torch's tensors, which in Python would cost more than torch's own
// op. It links to nothing: Python hands it torch's functions, and DLPack describes the tensors.
#include "python/bindings.h"

namespace stridewise {
namespace {

struct Torch {
  nb::tuple plain_types;  // the first is the base of all tensors
  nb::object storage_type;
  nb::tuple interceptors;   // each says whether something is at work that needs a closer look
  nb::object grad_enabled;  // a function, as is the next
  nb::object empty;
  nb::object dtypes;
  dlpack::Exchange* exchange;  // null if this torch has none

  // Each method is looked up once on its class, rather than on the object each time.
  nb::object is_neg = plain_types[0].attr("is_neg"), is_conj = plain_types[0].attr("is_conj");
  nb::object untyped_storage = plain_types[0].attr("untyped_storage");
  nb::object data_ptr = storage_type.attr("data_ptr"), nbytes = storage_type.attr("nbytes");
  nb::object requires_grad = nb::steal(PyUnicode_InternFromString("requires_grad"));

  dlpack::Tensor described(nb::handle tensor) const {
    require(exchange, "this torch has no table of DLPack functions");
    dlpack::Tensor description;
    if (exchange->describe(tensor.ptr(), &description) != 0) throw nb::python_error();
    return description;
  }

  nb::object view(const dlpack::Tensor& tensor, nb::handle owner, std::uint64_t end) const {
    nb::object array = view_of(tensor, dtypes, end);
    PyArray_SetBaseObject(as_numpy(array), owner.inc_ref().ptr());
    return array;
  }

  bool is_plain_type(nb::handle operand) const {
    for (nb::handle type : plain_types) {
      if (operand.type().is(type)) return true;
    }
    return false;
  }

  // Null if the values are not those in memory: DLPack knows nothing of lazy negation and
  // conjugation. A storage can also be shrunk from under its tensors, hence its end.
  nb::object borrow(nb::handle tensor) const {
    if (is_neg(tensor).ptr() == Py_True) return {};
    nb::object storage = untyped_storage(tensor);
    auto end =
        nb::cast<std::uint64_t>(data_ptr(storage)) + nb::cast<std::uint64_t>(nbytes(storage));
    dlpack::Tensor description = described(tensor);
    if (description.device.kind != dlpack::cpu) return {};
    bool complex = description.type.code == dlpack::complex;
    nb::object array = view(description, storage, end);
    return complex && is_conj(tensor).ptr() == Py_True ? nb::object() : array;
  }

  // A view of each operand, with None for None. If any is not plain CPU memory, just None.
  nb::object borrow_all(nb::tuple operands) const {
    if (!exchange) return nb::none();
    for (nb::handle operand : operands) {
      if (!operand.is_none() && !is_plain_type(operand)) return nb::none();
    }
    for (nb::handle is_active : interceptors) {
      if (PyObject_IsTrue(is_active().ptr())) return nb::none();
    }
    nb::object views = new_tuple(operands.size());
    try {
      for (std::size_t k = 0; k < operands.size(); ++k) {
        nb::handle operand = PyTuple_GetItem(operands.ptr(), k);
        nb::object array = operand.is_none() ? nb::none() : borrow(operand);
        if (!array) return nb::none();
        PyTuple_SetItem(views.ptr(), k, array.release().ptr());
      }
    } catch (const std::invalid_argument&) {
      return nb::none();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return nb::none();
    }
    return views;
  }

  // Whether a result now needs a gradient for each operand. Empty if it needs none.
  nb::object tracked(nb::tuple operands) const {
    auto* base = reinterpret_cast<PyTypeObject*>(PyTuple_GetItem(plain_types.ptr(), 0));
    nb::object flags = new_tuple(operands.size());
    bool any = false;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      PyObject* operand = PyTuple_GetItem(operands.ptr(), k);
      bool flag =
          PyObject_TypeCheck(operand, base) && nb::getattr(operand, requires_grad).ptr() == Py_True;
      PyTuple_SetItem(flags.ptr(), k, PyBool_FromLong(flag));
      any |= flag;
    }
    return any && grad_enabled().ptr() == Py_True ? flags : new_tuple(0);
  }

  // A new small tensor with any contents, and a view of it.
  nb::tuple allocate(nb::handle shape, nb::handle strides, nb::handle dtype) const {
    nb::object tensor;
    try {
      tensor = empty(shape, strides, dtype);
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_RuntimeError)) throw;
      nb::raise_from(error, PyExc_MemoryError, "cannot allocate a %s tensor of shape %s",
                     nb::str(dtype).c_str(), nb::str(shape).c_str());
    }
    return nb::make_tuple(tensor, view(described(tensor), tensor, -1));
  }

  static nb::object new_tuple(std::size_t length) {
    nb::object tuple = nb::steal(PyTuple_New(length));
    if (!tuple) throw nb::python_error();
    return tuple;
  }
};

// Set once and never freed, since by the exit the interpreter that owns its objects is gone.
const Torch* torch = nullptr;

const Torch& connected() {
  require(torch, "connect_torch must come first");
  return *torch;
}

// Returns whether tensors can be borrowed and allocated here.
bool connect(nb::tuple plain_types, nb::object storage_type, nb::tuple interceptors,
             nb::object grad_enabled, nb::object empty, nb::object dtypes) {
  nb::object table = nb::getattr(plain_types[0], "__dlpack_c_exchange_api__", nb::none());
  dlpack::Exchange* exchange = nullptr;
  if (const char* name = "dlpack_exchange_api"; PyCapsule_IsValid(table.ptr(), name)) {
    exchange = static_cast<dlpack::Exchange*>(PyCapsule_GetPointer(table.ptr(), name));
    if (exchange->major_version != 1 || !exchange->describe) exchange = nullptr;
  }
  torch = new Torch{plain_types, storage_type, interceptors, grad_enabled, empty, dtypes, exchange};
  return exchange;
}

}  // namespace

void define_torch(nb::module_& m) {
  m.def("connect_torch", connect);
  m.def("borrow_tensors", [](nb::tuple operands) { return connected().borrow_all(operands); });
  m.def("tracked_tensors", [](nb::tuple operands) { return connected().tracked(operands); });
  m.def("allocate_tensor", [](nb::handle shape, nb::handle strides, nb::handle dtype) {
    return connected().allocate(shape, strides, dtype);
  });
}

}  // namespace stridewise
