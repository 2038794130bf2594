import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw


def test_groups_own_their_data_and_cannot_change():
    index = np.array([2, 0, 2])
    groups = sw.Groups(index, 4)
    index[:] = 0
    assert (groups.size, groups.counts.tolist()) == (4, [1, 0, 2, 0])
    assert groups.offsets.tolist() == [0, 1, 1, 3, 3]
    with pytest.raises(AttributeError):
        groups.size = 5
    for array in (groups.offsets, groups.index):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    groups.counts[:] = 9
    assert sw.aggregate([1, 2, 3], groups).tolist() == [2, 0, 4, 0]


def test_from_offsets():
    groups = sw.Groups.from_offsets(np.int32([0, 2, 2, 3, 3]))
    assert sw.aggregate([1, 2, 3], groups, fill=-1).tolist() == [3, -1, 3, -1]
    assert sw.Groups.from_offsets([0]).size == sw.Groups([]).size == 0


def test_no_entries_give_no_groups():
    assert sw.aggregate(np.zeros((0, 3)), []).shape == (0, 3)
    assert sw.aggregate(np.zeros((0, 1)), [], size=2, fill=7).tolist() == [[7], [7]]


def test_a_pickle_of_format_1_opens():
    stored = (Path(__file__).parent / "groups-1.pickle").read_bytes()
    for groups in (pickle.loads(stored), copy.deepcopy(pickle.loads(stored))):
        assert (groups.index.tolist(), groups.size) == ([2, 0, 2, 300], 302)
        assert sw.aggregate([1, 2, 3, 4], groups)[[0, 2, 300]].tolist() == [2, 4, 4]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_names_nothing_private(protocol):
    data = pickle.dumps(sw.Groups([1, 0], 3), protocol)
    assert b"stridewise._" not in data
    assert b"numpy" not in data
    assert pickle.loads(data).counts.tolist() == [1, 1, 0]


def test_a_pickle_from_a_later_release_is_refused():
    with pytest.raises(sw.StridewiseError, match="format 4"):
        sw.Groups.__new__(sw.Groups).__setstate__({"version": 4})
