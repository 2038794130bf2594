"""Every format that was ever written has a stored sample, and each sample opens."""

import io
import pickle
from pathlib import Path

import pytest

import stridewise as sw

SAMPLES = {path.stem: path.read_bytes() for path in Path(__file__).parent.glob("*/*.pickle")}


def formats_in(*pickles):
    """Each class and version with its fields' types, read without stridewise."""
    found = set()

    def note(self, state):
        fields = frozenset((name, type(value).__name__) for name, value in state.items())
        found.add((type(self).__name__, state["version"], fields))

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            assert module == "stridewise"
            return type(name, (), {"__setstate__": note})

    for data in pickles:
        Reader(io.BytesIO(data)).load()
    return found


def test_what_is_written_today_has_a_stored_sample():
    today = [sw.ones(2), sw.Groups([0]), sw.Groups([0], ignore_index=-1), sw.groupby([0])]
    assert formats_in(pickle.dumps(today)) <= formats_in(*SAMPLES.values())


def test_no_version_lacks_a_sample_or_has_two_meanings():
    assert sorted(found[:2] for found in formats_in(*SAMPLES.values())) == [
        ("Groups", 1),
        ("Groups", 2),
        ("Groups", 3),
        ("Storage", 1),
        ("Tensor", 1),
        ("UntypedStorage", 1),
    ]


@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_each_sample_opens_and_is_written_again_in_its_format(name):
    assert formats_in(pickle.dumps(pickle.loads(SAMPLES[name]))) == formats_in(SAMPLES[name])


def test_the_storages_of_format_1_open():
    whole, part = pickle.loads(SAMPLES["tensor-1"])
    storage, untyped = part.storage(), part.untyped_storage()
    assert (type(storage), storage.tolist()) == (sw.Storage, [0, 1, 2, 3, 4, 5])
    assert (type(untyped), bytes(untyped.tolist())) == (sw.UntypedStorage, whole.numpy().tobytes())
    assert whole.resize_(7).untyped_storage() is untyped and untyped.size() == 28


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"version": 0}, "format 0"),
        ({"version": 2}, "'ignore_index' is missing"),
        ({"size": None}, "'size' is missing"),
        ({"index": b"123"}, "whole number of int64"),
        ({"size": 1}, "out of range"),
    ],
)
def test_a_damaged_groups_is_refused(damage, cause):
    groups = sw.Groups([1, 0])
    with pytest.raises(sw.StridewiseError, match=cause):
        groups.__setstate__(groups.__getstate__() | damage)
    assert groups.index.tolist() == [1, 0]
