"""Bad input is refused with its own class, and changes nothing."""

import threading
from functools import reduce

import numpy as np
import pytest

import stridewise as sw

CYCLE = []
CYCLE += [CYCLE, CYCLE]
REFUSED = {
    sw.ShapeError: [
        lambda x: x.resize_(-2),
        lambda x: x.resize_(2**40, 2**40),
        lambda x: x.resize_(0, 2**62),
        lambda x: x.resize_(10**5000),
        lambda x: x.view([1] * 64 + [4]),
        lambda x: x.view([1] * 63 + [4])[None],
        lambda x: x.view([1] * 63 + [4]).unfold(0, 1, 1),
        lambda x: x.view(range(10**12)),
        lambda x: x.expand(2**62, 4),
        lambda x: x.as_strided((3,), (2,)),
        lambda x: x.as_strided((2,), (-1,), 3),
        lambda x: x.as_strided((2,), (1,), -1),
        lambda x: x.as_strided((5,), (2**62,)),
        lambda x: x.as_strided((2, 2), (1,)),
        lambda x: x.as_strided((0, -1), (1, 1)),
        lambda x: x.copy_([1, 2]),
        lambda x: x.copy_(CYCLE),
        lambda x: x[CYCLE],
        lambda x: sw.tensor([[1], CYCLE]),
        lambda x: sw.tensor([[1], [2, 3]]),
        lambda x: sw.tensor(reduce(lambda inner, _: [inner], range(10_000), 1)),
        lambda x: sw.tensor(reduce(lambda inner, _: [inner, inner], range(60), 1)),
        lambda x: sw.arange(2**62),
        lambda x: sw.randn(2**31, 2**31),
        lambda x: sw.randperm(-1),
    ],
    sw.DTypeError: [
        lambda x: (x.view(2, 2), x.view(2.0, 2)),
        lambda x: (x.view(1, 4), x.view(True, 4)),
        lambda x: (x.permute(0), x.permute(0.0)),
        lambda x: x.to("cuda"),
        lambda x: x[1.0],
        lambda x: x[[0.5]],
        lambda x: x.__setitem__([0], sw.arange(1)),
        lambda x: sw.tensor(["a"]),
        lambda x: sw.tensor(None),
        lambda x: sw.tensor([2**63]),
        lambda x: sw.tensor([300], dtype=sw.uint8),
        lambda x: sw.full((1,), float("nan"), dtype=sw.long),
        lambda x: sw.from_numpy(np.array([None])),
        lambda x: sw.from_numpy(np.ones(1, ">f4")),
        lambda x: sw.as_tensor(np.ma.ones(1)),
        lambda x: sw.randint(300, (1,), dtype=sw.uint8),
        lambda x: sw.rand(1, dtype=sw.long),
        lambda x: list(x[0]),
    ],
    sw.IndexRangeError: [
        lambda x: x.__setitem__([0, 4], 9),
        lambda x: x[np.array([2**64 - 1], np.uint64)],
        lambda x: x.size(1),
    ],
    sw.StorageError: [
        lambda x: x.expand(2, 4).copy_(9),
        lambda x: x.expand(2, 4).__setitem__([0], 9),
        lambda x: x.unfold(0, 2, 1).__iadd__(1),
        lambda x: sw.from_numpy(np.zeros(2, "i1,f4")["f1"]),
        lambda x: sw.from_numpy(np.broadcast_to(0, 3)).__setitem__([0], 9),
    ],
    MemoryError: [lambda x: x.resize_(2**55)],
}


@pytest.mark.parametrize(
    ("error", "call"), [(error, call) for error, calls in REFUSED.items() for call in calls]
)
def test_refused(error, call):
    x = sw.ones(4)
    with pytest.raises(error):
        call(x)
    assert (x.shape, x.storage().tolist()) == ((4,), [1, 1, 1, 1])


def test_the_limits_themselves_work():
    x = sw.arange(4).view([1] * 63 + [4])
    assert (x + x[..., :1]).clone().flatten().tolist() == [0, 1, 2, 3]
    assert repr(x).count("[") == 64
    assert sw.arange(4)[1 :: 2**62].tolist() == [1]


def test_resizing_during_calls_in_another_thread():
    x = sw.ones(50_000)
    view, index, wrong = x[:], np.arange(50_000)[::-1], []

    def read():
        wrong.extend(np.any(sw.gather(view, 0, index).numpy() != 1) for _ in range(100))

    reader = threading.Thread(target=read)
    reader.start()
    for extra in range(1, 300):
        x.resize_(50_000 + extra * 1000)
    reader.join()
    assert wrong == [False] * 100


@pytest.mark.parametrize("data", [None, "12", {1, 2}, map(int, "12"), {1: 2}.values()])
def test_data_of_the_wrong_type_is_named(data):
    with pytest.raises(sw.DTypeError, match=f"or an array, not {type(data).__name__}$"):
        sw.tensor(data)
