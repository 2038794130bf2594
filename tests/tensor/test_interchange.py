import copy
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw


@pytest.mark.parametrize("share", [sw.from_numpy, sw.as_tensor, sw.from_dlpack])
@pytest.mark.parametrize("key", [..., np.s_[::-1, 1::2], np.s_[1, 2, ...], np.s_[:, ::-1]])
def test_borrowed_memory_is_shared_and_cannot_grow(share, key):
    array = np.arange(12).reshape(3, 4)[key]
    x, expected = share(array), array + 1
    x += 1
    assert x.tolist() == array.tolist() == x.clone().tolist() == expected.tolist()
    assert x.reshape(-1).tolist() == expected.ravel().tolist()
    with pytest.raises(sw.StorageError, match="borrowed"):
        x.resize_(4, 5)
    assert x.shape == array.shape


@pytest.mark.parametrize(
    "export",
    [
        *(sw.Tensor.numpy, np.asarray, np.from_dlpack, sw.Tensor.__dlpack__, sw.from_dlpack),
        lambda x: x[1:].numpy()[::2].T,
    ],
)
def test_a_live_export_stops_growth(export):
    x = sw.arange(4)
    view, exported = x[2:], export(x)
    with pytest.raises(sw.StorageError, match="export"):
        x.resize_(5)
    del exported
    x.resize_(5)[2] = 9
    assert view.tolist() == [9, 3]


@pytest.mark.parametrize("name", ["bool", "bfloat16", "float32", "complex64"])
def test_dlpack_shares_with_torch(name):
    torch = pytest.importorskip("torch")
    x = sw.zeros(2, 3, dtype=getattr(sw, name)).t()
    theirs = torch.from_dlpack(x)
    theirs[2, 0] = 1
    assert (theirs.stride(), theirs.tolist()) == (x.stride(), x.tolist())
    for back in (sw.from_dlpack(theirs), sw.from_dlpack(theirs.__dlpack__()), sw.as_tensor(theirs)):
        assert (back.data_ptr(), back.dtype, back.stride()) == (x.data_ptr(), x.dtype, x.stride())


def test_dlpack_refuses_what_would_crash_a_consumer():
    backwards = sw.from_numpy(np.arange(3)[::-1])
    for x in (backwards, sw.from_numpy(np.broadcast_to(1, 3))):
        with pytest.raises(BufferError):
            x.__dlpack__()
    assert sw.from_dlpack(backwards.__dlpack__(copy=True)).tolist() == [2, 1, 0]


ROUND_TRIPS = [copy.deepcopy, *(lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in range(6))]


@pytest.mark.parametrize("round_trip", ROUND_TRIPS)
def test_copies_keep_layout_and_sharing(round_trip):
    x = sw.arange(6, dtype=sw.bfloat16)
    a, b = round_trip([x, x.view(2, 3).t()[1:]])
    assert a.storage() is b.storage() and not sw.shares_memory(a, x)
    assert (b.dtype, b.stride(), b.tolist()) == (sw.bfloat16, (1, 3), [[1, 4], [2, 5]])
    assert a.resize_(7).tolist() == [0, 1, 2, 3, 4, 5, 0]


def test_a_pickle_names_only_public_classes():
    operations = pickletools.genops(pickle.dumps(sw.ones(1), 2))
    names = {arg for code, arg, _ in operations if code.name == "GLOBAL" and "stridewise" in arg}
    assert names == {"stridewise Tensor", "stridewise Storage", "stridewise UntypedStorage"}


def test_the_stored_sample_opens():
    a, b = pickle.loads(Path(__file__).with_name("tensor-1.pickle").read_bytes())
    assert (a.tolist(), b.tolist()) == ([0, 1, 2, 3, 4, 5], [[1, 4], [2, 5]])
    assert a.storage() is b.storage() and a.dtype == sw.float32


@pytest.mark.parametrize(
    "damage", [{"version": 2}, {"offset": 1}, {"strides": (-1,)}, {"shape": (2.0,)}, {"storage": 0}]
)
def test_a_damaged_state_is_refused(damage):
    x = sw.ones(2)
    with pytest.raises(sw.StridewiseError, match="unpickle"):
        x.__setstate__(x.__getstate__() | damage)
    assert x.tolist() == [1, 1]
