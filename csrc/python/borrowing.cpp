// Other libraries' memory as NumPy arrays.
#include <algorithm>

#include "bytes.h"
#include "python/bindings.h"
#include "python/dlpack.h"

namespace stridewise {
namespace {

dlpack::Managed* unopened(nb::handle capsule) {
  auto* managed = static_cast<dlpack::Managed*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!managed) throw nb::python_error();
  return managed;
}

bool is_versioned(nb::handle capsule) {
  return PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned");
}

// Moves the duty to call the producer's deleter from the capsule to the array.
template <typename Managed>
void take_over(nb::handle capsule, const char* used_name, Managed* managed, nb::handle array) {
  nb::capsule owner(managed, [](void* pointer) noexcept {
    auto* finished = static_cast<Managed*>(pointer);
    if (finished->deleter) finished->deleter(finished);
  });
  PyCapsule_SetName(capsule.ptr(), used_name);
  PyArray_SetBaseObject(as_numpy(array), owner.release().ptr());
}

// A capsule that is refused stays unused, and so still frees its tensor.
nb::object from_capsule(nb::handle capsule, nb::handle dtypes, std::uint64_t end) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    dlpack::Managed* managed = unopened(capsule);
    nb::object array = view_of(managed->tensor, dtypes, end);
    take_over(capsule, "used_dltensor", managed, array);
    return array;
  }
  require(is_versioned(capsule), "it is not a DLPack capsule, or has been used already");
  auto* versioned =
      static_cast<dlpack::Versioned*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
  require(versioned->major_version == 1, "its major version of DLPack is not 1");
  nb::object array = view_of(versioned->tensor, dtypes, end);
  if (versioned->flags & dlpack::read_only)
    PyArray_CLEARFLAGS(as_numpy(array), NPY_ARRAY_WRITEABLE);
  take_over(capsule, "used_dltensor_versioned", versioned, array);
  return array;
}

}  // namespace

nb::object view_of(const dlpack::Tensor& tensor, nb::handle dtypes, std::uint64_t end) {
  require(dlpack::is_host_memory(tensor.device), "it is not in CPU memory");
  require(tensor.ndim >= 0 && tensor.ndim <= max_dims, "it has more than 64 dims");
  require(tensor.type.lanes == 1, "its dtype is not supported");
  nb::object dtype = dtypes[nb::int_(256 * tensor.type.code + tensor.type.bits)];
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
  return array;
}

void define_borrowing(nb::module_& m) {
  m.def("from_capsule", from_capsule);
  m.def("is_versioned", is_versioned);
  m.def("mark_bfloat16",
        [](nb::handle capsule) { unopened(capsule)->tensor.type.code = dlpack::bfloat; });
  m.def("advise_huge_pages", [](nb::handle fresh) {
    PyArrayObject* array = as_numpy(fresh);
    advise_huge_pages(PyArray_BYTES(array), PyArray_NBYTES(array));
  });
}

}  // namespace stridewise
