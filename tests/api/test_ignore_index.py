"""`ignore_index` on every op and backend. The loops send each ignored entry to a spare slice."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests import reference
from tests.arrays import (
    MOVABLE,
    NUMBERS,
    REDUCTIONS,
    assert_same,
    pick,
    random_array,
    random_values,
    rngs,
    scrambled,
)
from tests.keys import by_numpy
from tests.machines import small_machines
from tests.native.test_against_loops import (
    by_element,
    by_row,
    check,
    random_input,
    random_reduction,
)
from tests.padding import padded, to_spare, with_spare, without_spare

many = settings(max_examples=200)


def operands(rng, dtype):
    """By row or by element, of a table with at least one dim, which may be empty along `dim`."""
    while True:
        kind = pick(rng, [by_row, by_element])
        input, dim, index, source = kind(rng, dtype)
        if input.ndim:
            break
    dim %= input.ndim
    index, ignored = padded(rng, index, input.shape[dim])
    if rng.random() < 0.05:
        input, index = input.take([], dim), np.full(index.shape, ignored)
    return kind is by_row, input, dim, index, source, ignored


@many
@given(rngs)
def test_gathers(rng):
    rows, input, dim, index, _, ignored = operands(rng, pick(rng, MOVABLE))
    fill = random_values(rng, (), input.dtype)
    loops, function = (
        (reference.index_select, sw.index_select) if rows else (reference.gather, sw.gather)
    )
    expected = loops(with_spare(input, dim, fill), dim, to_spare(index, ignored, input.shape[dim]))
    check(rng, expected, function, input, dim, index, ignore_index=ignored, fill=fill)


@settings(max_examples=500)
@given(rngs)
def test_scatters(rng):
    dtype, reduce = random_reduction(rng)
    rows, input, dim, index, source, ignored = operands(rng, dtype)
    name = pick(rng, ["index_copy", "index_add", "index_reduce"])
    how = {"index_copy": (), "index_add": ("sum",)}.get(name, (reduce, rng.random() < 0.5))
    loops = reference.index_scatter if rows else reference.scatter
    spare = with_spare(input, dim), dim, to_spare(index, ignored, input.shape[dim])
    expected = without_spare(loops(*spare, source, *how), dim)

    name = name if rows else name.replace("index", "scatter").removesuffix("_copy")
    options = {"reduce": how[0], "include_self": how[1]} if len(how) == 2 else {}
    options |= {"in_place": getattr(sw, f"{name}_"), "ignore_index": ignored}
    check(rng, expected, getattr(sw, name), input, dim, index, source, **options)


@settings(max_examples=400)
@given(rngs)
def test_aggregate(rng):
    dtype, reduce = random_reduction(rng)
    src, dim, rows, entries = random_input(rng, dtype, least_rank=1)
    dim, size, takes = dim % src.ndim, int(rng.integers(1, 30)), rng.random() < 0.6
    entries = entries if takes else rows
    groups, ignored = padded(rng, rng.integers(size, size=entries), size)
    take = rng.integers(rows or 1, size=entries) if takes else None
    if takes:  # padded where the groups are, or elsewhere too
        take[(groups == ignored) | (rng.random(entries) < pick(rng, [0, 0.3]))] = ignored
    weight = random_array(rng, (entries,), dtype) if rng.random() < 0.5 else None

    skipped = (groups == ignored) | (take == ignored)
    spare_take = np.where(skipped, 0, take) if takes else None
    spare_groups = np.where(skipped, size, groups)
    expected, winners = (
        without_spare(x, dim)
        for x in reference.aggregate(
            src, spare_groups, reduce, dim, size + 1, spare_take, weight, 1
        )
    )
    options = {"dim": dim, "size": size, "weight": weight, "fill": 1}
    options["dtype"] = reference.unwidened(dtype)
    calls = [(groups, take, ignored), (sw.Groups(groups, ignore_index=ignored), take, ignored)]
    sorted_take = sw.Groups(take, ignore_index=ignored) if takes else None
    calls.append((calls[-1][0], sorted_take, pick(rng, [None, ignored])))
    for by, options["take"], options["ignore_index"] in calls:
        check(rng, expected, sw.aggregate, src, by, reduce, **options)
        for machine in small_machines(rng) if reduce in ("amax", "amin") else ():
            with machine:
                assert_same(sw.aggregate(src, by, reduce, **options, return_arg=True)[1], winners)


@given(rngs)
def test_group_softmax(rng):
    groups, ignored = padded(rng, rng.integers(5, size=rng.integers(40)), 5)
    used, log = groups != ignored, rng.random() < 0.5
    src = np.where(used[:, None], rng.normal(size=(len(groups), pick(rng, [1, 3, 20]))), np.nan)
    expected = np.full(src.shape, -np.inf if log else 0.0)
    expected[used] = sw.group_softmax(src[used], groups[used], log=log)
    for machine in small_machines(rng):
        with machine:
            assert_same(sw.group_softmax(src, groups, log=log, ignore_index=ignored), expected)
    assert_same(sw.group_softmax(src, sw.Groups(groups, ignore_index=ignored), log=log), expected)


@many
@given(rngs)
def test_at(rng):
    dtype = np.dtype(pick(rng, ["f4", "f8", "i4", ">f8"]))
    shape = tuple(rng.integers(1, pick(rng, [4, 30]), 3))
    x = scrambled(rng, rng.integers(-9, 9, shape).astype(dtype))
    ignored, count = pick(rng, [-1, -100, 0, 2]), int(rng.integers(20))
    dims = pick(rng, [[0], [1], [0, 1], [1, 2], [0, 2], [0, 1, 2]])
    key, spare_key = [slice(None)] * 3, [slice(None)] * 3
    spare = x
    for dim in dims:
        lying = pick(rng, [(count,), (2, 1), ()])
        index = rng.integers(-shape[dim], shape[dim], lying)
        key[dim] = np.where(rng.random(lying) < 0.3, ignored, index)
        spare_key[dim] = np.where(key[dim] == ignored, shape[dim], key[dim] % shape[dim])
        spare = with_spare(spare, dim, 7)
    key, spare_key, corner = tuple(key), tuple(spare_key), tuple(map(slice, shape))

    picked = np.asarray(spare[spare_key], dtype)
    values = rng.integers(-2, 3, picked.shape).astype(dtype)
    method = pick(rng, ["set", "add", "multiply", "min", "max"])
    expected = by_numpy(method, spare.astype(dtype), spare_key, values)[corner]
    for machine in small_machines(rng):
        with machine:
            assert_same(sw.at(x)[key].get(ignore_index=ignored, fill=7), picked)
            assert_same(getattr(sw.at(x)[key], method)(values, ignore_index=ignored), expected)
            target = scrambled(rng, x, writable=True)
            getattr(sw.at(target)[key], f"{method}_")(values, ignore_index=ignored)
            assert_same(target, expected)


def test_at_ignores_only_in_index_arrays():
    x = np.arange(6).reshape(2, 3)
    assert sw.at(x)[-1, [0, -1, -2]].get(ignore_index=-1, fill=9).tolist() == [3, 9, 4]
    assert sw.at(x)[[True, True], [1, 0]].get(ignore_index=0, fill=9).tolist() == [1, 9]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_the_default_fill_is_zero(dtype):
    picked = sw.index_select(np.ones(2, dtype), 0, [-1, 0], ignore_index=-1)
    assert_same(picked, np.array([0, 1]).astype(dtype))


def test_index_fill_and_a_table_of_the_other_byte_order():
    table = np.zeros(9, ">f4")
    sw.index_fill_(table, 0, [-100, 8, -100], 5, ignore_index=-100)
    assert table.tolist() == [0] * 8 + [5]
    assert sw.gather(table, 0, [3, 8], ignore_index=3, fill=2).tolist() == [2, 5]


@pytest.mark.parametrize("bad", [-2, 3])
def test_every_other_bad_index_still_raises_and_changes_nothing(bad):
    x, index, padding = np.ones(3), np.array([0, -1, bad]), sw.Groups([0, 0, -1], ignore_index=-1)
    for call in [
        lambda: sw.gather(x, 0, index, ignore_index=-1, out=x),
        lambda: sw.index_add_(x, 0, index, x, ignore_index=-1),
        lambda: sw.aggregate(x, index, size=3, ignore_index=-1),
        lambda: sw.aggregate(x, [0, 0, -1], take=index, ignore_index=-1),
        lambda: sw.aggregate(x, padding, take=index.clip(0) + (index == -2) * bad),
        lambda: sw.group_softmax(x, index, size=3, ignore_index=-1),
        lambda: sw.Groups(index, 3, ignore_index=-1),
    ]:
        with pytest.raises(sw.IndexRangeError, match=rf"\[2\] = {bad} is out"):
            call()
    with pytest.raises(sw.IndexRangeError, match=rf"key\[1\]\[2\] = {2 * bad} is out"):
        sw.at(x[None])[[0, 0, -1], index * 2].set_(5, ignore_index=-1)
    assert x.tolist() == [1, 1, 1]


def test_it_is_compared_as_a_number_whatever_the_dtype():
    with pytest.raises(sw.IndexRangeError, match="255"):
        sw.gather([1], 0, np.uint8([255]), ignore_index=-1)
    for ignored in (-1, 2**63 - 1):
        with pytest.raises(sw.IndexRangeError, match=str(2**64 - 1)):
            sw.gather([1], 0, np.uint64([2**64 - 1]), ignore_index=ignored)
    assert sw.gather([1], 0, np.int32([0]), ignore_index=2**32).tolist() == [1]
    assert sw.aggregate([1, 2], np.uint8([255, 1]), ignore_index=255).tolist() == [0, 2]


def test_bad_options():
    for value in (1.0, True, "x"):
        with pytest.raises(sw.DTypeError, match="ignore_index must be an integer"):
            sw.gather([1], 0, [0], ignore_index=value)
    with pytest.raises(ValueError, match="must fit in int64"):
        sw.Groups([0], ignore_index=2**63)
    with pytest.raises(sw.DTypeError, match="fill holds nan"):
        sw.gather([1], 0, [0], ignore_index=-1, fill=np.nan)
    with pytest.raises(sw.ShapeError, match="fill must be a scalar"):
        sw.at([1])[[0]].get(ignore_index=-1, fill=[1])
    with pytest.raises(sw.IndexRangeError, match="pass ignore_index=-100"):
        sw.gather([1], 0, [-100])


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_call_may_ignore_another_value_than_its_groups_do(reduce):
    groups, src = sw.Groups([0, -1, 2, 1, 2], ignore_index=-1), np.arange(1.0, 6)
    assert (groups.size, groups.counts.tolist()) == (3, [1, 1, 2])
    expected = sw.aggregate(src[[0, 3]], [0, 1], reduce, size=3)
    assert_same(sw.aggregate(src, groups, reduce, ignore_index=2), expected)


def test_only_groups_that_ignore_need_format_2():
    stored = (Path(__file__).parent / "groups-2.pickle").read_bytes()
    for groups in (pickle.loads(stored), pickle.loads(pickle.dumps(pickle.loads(stored)))):
        assert (groups.index.tolist(), groups.size) == ([2, -100, 0, 2], 4)
        assert sw.aggregate([1, 2, 3, 4], groups).tolist() == [3, 0, 5, 0]
    assert sw.Groups([0]).__getstate__()["version"] == 1


@pytest.mark.parametrize("ignored", [-100, 0, 6, 7, 2**40])
@pytest.mark.parametrize("row", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_padding_among_packed_short_rows(ignored, row, dtype):
    rng = np.random.default_rng(0)
    index = np.where(rng.random(203) < 0.3, ignored, rng.integers(7, size=203))
    used, table = index != ignored, rng.random((7, *row)).astype(dtype)
    for source in rng.random((203, *row)).astype(dtype), np.broadcast_to(dtype(1), (203, *row)):
        expected = table.copy()
        np.add.at(expected, index[used], source[used])
        assert (sw.index_add(table, 0, index, source, ignore_index=ignored) == expected).all()
    for place in range(16, 24):
        bad = np.where(np.arange(203) == place, -3, index)
        with pytest.raises(sw.IndexRangeError, match=rf"index\[{place}\] = -3"):
            sw.index_add(table, 0, bad, source, ignore_index=ignored)
