"""Memory from other producers of DLPack is shared, and never silently copied."""

import ctypes
import weakref

import numpy as np
import pytest

import stridewise as sw

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy makes the versioned capsules"
)
SHARERS = [sw.from_dlpack, sw.as_tensor]
# Where a versioned capsule's fields lie, in 32-bit words.
MAJOR_VERSION, DEVICE, NDIM = 0, 10, 12
CUDA, PINNED_FOR_CUDA, PINNED_FOR_ROCM = 2, 3, 11


def versioned(array, field=None, value=None):
    capsule = array.__dlpack__(max_version=(1, 0))
    if field is not None:
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
        ctypes.c_int32.from_address(
            address(capsule, b"dltensor_versioned") + 4 * field
        ).value = value
    return capsule


class Producer:
    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, max_version=None, copy=None):
        if max_version is None:
            raise BufferError("only DLPack 1.0 is spoken here")
        return versioned(self.array, DEVICE, self.device)


class Unversioned(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Copying:
    def __array__(self, dtype=None, copy=None):
        return self.array.copy()


class AlsoCopying(Copying, Producer): ...


class UnversionedAlsoCopying(Copying, Unversioned): ...


class OnlyCopying(Copying, Producer):
    def __dlpack__(self, *, max_version=None, copy=None):
        if copy is False:
            raise BufferError("it would take a copy")
        return versioned(self.array.copy())


@pytest.mark.parametrize("share", SHARERS)
@pytest.mark.parametrize(
    "produce",
    [
        *(Producer, Unversioned, AlsoCopying, UnversionedAlsoCopying),
        lambda array: Producer(array, PINNED_FOR_CUDA),
        lambda array: Producer(array, PINNED_FOR_ROCM),
    ],
)
def test_memory_is_shared_and_lives_as_long_as_the_tensor(share, produce):
    array = np.arange(6).reshape(2, 3).T
    x, alive = share(produce(array)), weakref.ref(array)
    x[2, 0] = 9
    assert array.tolist() == x.tolist() == [[0, 3], [1, 4], [9, 5]]
    del array
    assert alive() is not None
    del x
    assert alive() is None


@pytest.mark.parametrize("produce", [Producer, AlsoCopying, versioned])
def test_read_only_memory_is_shared_and_stays_so(produce):
    array = np.arange(3)
    array.flags.writeable = False
    x = sw.from_dlpack(produce(array))
    assert sw.shares_memory(x, array)
    with pytest.raises(sw.StorageError, match="read-only"):
        x[0] = 9


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_jax_memory_is_shared_and_read_only(name):
    array = pytest.importorskip("jax.numpy").ones(3, name)
    x = sw.from_dlpack(array)
    assert (x.data_ptr(), x.dtype) == (array.unsafe_buffer_pointer(), getattr(sw, name))
    with pytest.raises(sw.StorageError, match="read-only"):
        x[0] = 9


def test_only_as_tensor_settles_for_a_copy():
    producer = OnlyCopying(np.arange(3))
    with pytest.raises(sw.UnsupportedError, match=r"OnlyCopying will not share.*take a copy"):
        sw.from_dlpack(producer)
    assert sw.as_tensor(producer).tolist() == [0, 1, 2]


def test_a_lazy_conjugate_is_not_silently_copied():
    conjugate = pytest.importorskip("torch").tensor([1j]).conj()
    with pytest.raises(sw.UnsupportedError, match="will not share"):
        sw.from_dlpack(conjugate)
    assert sw.as_tensor(conjugate).tolist() == [-1j]
    assert sw.from_dlpack(conjugate[:0]).shape == (0,)


@pytest.mark.parametrize("share", SHARERS)
def test_memory_on_a_device_is_refused(share):
    with pytest.raises(sw.UnsupportedError, match="not on the CPU"):
        share(AlsoCopying(np.arange(3), CUDA))


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [(MAJOR_VERSION, 2, "major version"), (DEVICE, CUDA, "not in CPU memory"), (NDIM, -1, "dims")],
)
def test_a_capsule_that_cannot_be_read_is_refused_and_still_freed(field, value, cause):
    array = np.arange(3)
    capsule, alive = versioned(array, field, value), weakref.ref(array)
    with pytest.raises(sw.UnsupportedError, match=cause):
        sw.from_dlpack(capsule)
    del array, capsule
    assert alive() is None


@pytest.mark.parametrize("export", [versioned, np.ndarray.__dlpack__])
def test_a_capsule_serves_once(export):
    capsule = export(np.arange(3))
    assert sw.from_dlpack(capsule).tolist() == [0, 1, 2]
    with pytest.raises(sw.UnsupportedError, match="used already"):
        sw.from_dlpack(capsule)


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@pytest.mark.parametrize("index", [[0, 1], 1, [[0], [1]], [True, False], [0] * 40])
def test_a_tensor_as_torchs_index_names_the_cause(index):
    torch = pytest.importorskip("torch")
    x, ours = torch.arange(6).view(2, 3), sw.tensor(index)
    with pytest.raises(sw.DTypeError, match=r"gave torch a stridewise Tensor.*torch\.from_dlpack"):
        x[ours]
    expected = x[torch.tensor(index)].tolist()
    assert x[torch.from_dlpack(ours)].tolist() == sw.at(x)[ours].get().tolist() == expected
