"""Over random chunkings and mixes of lazy and plain operands, the lazy ops give what the in-memory
ops give."""

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests.arrays import (
    FLOATS,
    MOVABLE,
    NUMBERS,
    REDUCTIONS,
    assert_same,
    pick,
    random_array,
    random_index,
    random_shape,
    random_values,
    rngs,
    scrambled,
)
from tests.reference import unwidened

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

thorough = settings(max_examples=120)


def random_chunks(rng, shape):
    """Uneven, and now and then empty."""
    most = {1: 20, 2: 5}.get(len(shape), 3)
    counts = [pick(rng, [0, 1, 2, rng.integers(most)]) for _ in shape]
    return tuple(
        tuple(np.diff([0, *np.sort(rng.integers(size + 1, size=count)), size]).tolist())
        for size, count in zip(shape, counts, strict=True)
    )


def chunked(rng, array):
    return da.from_array(array, random_chunks(rng, array.shape), name=False)


def check(rng, op, rounds=False, **arguments):
    """Make at least one array lazy, and sometimes force the op to split chunks further."""
    expected = op(**arguments)
    arrays = [name for name, value in arguments.items() if isinstance(value, np.ndarray)]
    for name in {pick(rng, arrays), *(name for name in arrays if rng.random() < 0.7)}:
        arguments[name] = chunked(rng, arguments[name])
    with dask.config.set({"array.chunk-size": pick(rng, ["128MiB", "128MiB", "400B"])}):
        lazy = op(**arguments)
    if not isinstance(expected, tuple):
        lazy, expected = (lazy,), (expected,)
    for array, wanted in zip(lazy, expected, strict=True):
        assert (array.shape, array.dtype) == (wanted.shape, wanted.dtype)
        actual = assembled(array)
        if rounds and (wanted.dtype in FLOATS or wanted.dtype.kind == "c"):
            tolerance = 1e-2 if wanted.itemsize == 2 else 1e-4
            np.testing.assert_allclose(*(x.astype(complex) for x in (actual, wanted)), tolerance)
        else:
            assert_same(actual, wanted)


def assembled(array):
    """The computed array, of whose chunks each has the shape and dtype that it declares."""
    keys = list(dask.core.flatten(array.__dask_keys__()))
    result = np.empty(array.shape, array.dtype)
    blocks = dask.get(dict(array.dask), keys)
    for part, block in zip(da.core.slices_from_chunks(array.chunks), blocks, strict=True):
        assert (block.shape, block.dtype) == (result[(*part, ...)].shape, array.dtype)
        result[part] = block
    return result


def operand(rng, shape, dtype, reduce):
    """Floats that sum exactly in any order, and whose products stay in range; else anything."""
    if reduce in (None, "amax", "amin") or dtype.kind in "biu":
        return random_array(rng, shape, dtype)
    values = rng.choice([-1, 1, 1, 0.75, 1.25] if reduce == "prod" else np.arange(-9, 10), shape)
    if dtype.kind == "c":
        values = values * rng.choice([1, 1j], shape)
    elif rng.random() < 0.3:
        values = np.where(rng.random(shape) < 0.1, pick(rng, [np.nan, np.inf]), values)
    return scrambled(rng, np.asarray(values).astype(dtype))


def random_reduction(rng):
    dtype = pick(rng, NUMBERS)
    return dtype, pick(rng, REDUCTIONS[:3] if dtype.kind == "c" else REDUCTIONS)


def random_target(rng):
    """A shape that is not empty along its dim, and that dim, counted from either end."""
    shape = list(random_shape(rng, pick(rng, [1, 1, 2, 2, 3]), 200))
    dim = int(rng.integers(-len(shape), len(shape)))
    shape[dim] = pick(rng, [shape[dim] or 1, int(rng.integers(1, 40))])
    return tuple(shape), dim


def with_entries(rng, shape, dim):
    shape = list(shape)
    shape[dim] = pick(rng, [int(rng.integers(4)), *rng.integers(60, size=4).tolist()])
    return tuple(shape)


def corner(rng, shape, dim):
    smaller = [pick(rng, [n, int(rng.integers(min(n, 1), n + 1))]) for n in shape]
    return with_entries(rng, smaller, dim)


@thorough
@given(rngs)
def test_gather(rng):
    shape, dim = random_target(rng)
    index = random_index(rng, corner(rng, shape, dim), shape[dim])
    check(rng, sw.gather, input=random_array(rng, shape, pick(rng, MOVABLE)), dim=dim, index=index)


@thorough
@given(rngs)
def test_index_select(rng):
    shape, dim = random_target(rng)
    input = random_array(rng, shape, pick(rng, MOVABLE))
    index = random_index(rng, (with_entries(rng, shape, dim)[dim],), shape[dim])
    check(rng, sw.index_select, input=input, dim=dim, index=index)


def row_arguments(rng, dtype, reduce):
    shape, dim = random_target(rng)
    entries = with_entries(rng, shape, dim)
    return {
        "input": operand(rng, shape, dtype, reduce),
        "dim": dim,
        "index": random_index(rng, (entries[dim],), shape[dim]),
        "source": operand(rng, entries, dtype, reduce),
    }


def element_arguments(rng, dtype, reduce):
    shape, dim = random_target(rng)
    index = random_index(rng, corner(rng, shape, dim), shape[dim])
    src = operand(rng, tuple(n + pick(rng, [0, 0, 2]) for n in index.shape), dtype, reduce)
    if rng.random() < 0.2:
        src = operand(rng, (), dtype, reduce)[()]
    return {"input": operand(rng, shape, dtype, reduce), "dim": dim, "index": index, "src": src}


@given(rngs)
def test_index_copy(rng):
    check(rng, sw.index_copy, **row_arguments(rng, pick(rng, MOVABLE), None))


@given(rngs)
def test_index_fill(rng):
    arguments = row_arguments(rng, pick(rng, NUMBERS), None)
    del arguments["source"]
    check(rng, sw.index_fill, **arguments, value=operand(rng, (), arguments["input"].dtype, None))


@given(rngs)
def test_index_add(rng):
    dtype = pick(rng, NUMBERS)
    alphas = {"b": [True, False], "u": [1, 3], "i": [1, -3], "c": [1, 2j]}.get(dtype.kind, [1, 0.5])
    check(rng, sw.index_add, True, **row_arguments(rng, dtype, "sum"), alpha=pick(rng, alphas))


@thorough
@given(rngs)
def test_index_reduce(rng):
    dtype, reduce = random_reduction(rng)
    options = {"reduce": reduce, "include_self": rng.random() < 0.5}
    rounds = reduce in REDUCTIONS[:3]
    check(rng, sw.index_reduce, rounds, **row_arguments(rng, dtype, reduce), **options)


@given(rngs)
def test_scatter(rng):
    check(rng, sw.scatter, **element_arguments(rng, pick(rng, MOVABLE), None))


@given(rngs)
def test_scatter_add(rng):
    check(rng, sw.scatter_add, True, **element_arguments(rng, pick(rng, NUMBERS), "sum"))


@thorough
@given(rngs)
def test_scatter_reduce(rng):
    dtype, reduce = random_reduction(rng)
    options = {"reduce": reduce, "include_self": rng.random() < 0.5}
    rounds = reduce in REDUCTIONS[:3]
    check(rng, sw.scatter_reduce, rounds, **element_arguments(rng, dtype, reduce), **options)


@settings(max_examples=250)
@given(rngs)
def test_aggregate(rng):
    dtype, reduce = random_reduction(rng)
    shape, dim = random_target(rng)
    size = int(rng.integers(1, 40))
    entries, result, options = shape, list(shape), {}
    result[dim] = size
    if rng.random() < 0.5:
        entries = with_entries(rng, shape, dim)
        take = random_index(rng, (entries[dim],), shape[dim])
        options["take"] = sw.Groups(take) if rng.random() < 0.2 else take
    if rng.random() < 0.5:
        count, *rest = entries[dim:]
        rest = [pick(rng, [1, n]) for n in rest[: rng.integers(len(rest) + 1)]]
        options["weight"] = operand(rng, (count, *rest), dtype, reduce)
    if rng.random() < 0.5:
        fill = [pick(rng, [1, n, n]) for n in result[rng.integers(len(result) + 1) :]]
        options["fill"] = random_values(rng, tuple(fill), dtype)
    groups = random_index(rng, (entries[dim],), size)
    if rng.random() < 0.2:
        groups, size = sw.Groups(groups, size), None
    rounds = reduce in REDUCTIONS[:3]
    options |= {"dim": dim, "size": size, "return_arg": not rounds and rng.random() < 0.6}
    if unwidened(dtype) is not None:  # random integers would overflow, and a group may be empty
        options = {"dtype": dtype, "fill": 0} | options
    src = operand(rng, shape, dtype, reduce)
    check(rng, sw.aggregate, rounds, src=src, groups=groups, reduce=reduce, **options)


@settings(max_examples=20)
@given(rngs)
def test_arrays_of_no_dims(rng):
    one, zero, row = np.array(5.0), np.array(0), np.array([1.0, 2.0, 3.0])
    for input, index in [(one, zero), (row, zero), (one, np.array([0]))]:
        for op in (sw.gather, sw.index_select):
            check(rng, op, input=input, dim=-1, index=index)
        check(rng, sw.scatter_add, input=input, dim=0, index=index, src=one)
        check(rng, sw.index_add, input=input, dim=0, index=index, source=one)
    check(rng, sw.gather, input=one, dim=0, index=np.array([0, 0, 0]))
    check(rng, sw.scatter_add, input=one, dim=0, index=np.array([0, 0, 0]), src=row)


@settings(max_examples=20)
@given(rngs)
def test_empty_arrays(rng):
    nothing, table = np.zeros(0, int), np.ones((3, 2))
    check(rng, sw.gather, input=table, dim=1, index=nothing)
    check(rng, sw.scatter, input=table, dim=1, index=nothing, src=np.ones((2, 2, 2)))
    check(rng, sw.scatter, input=table[:0], dim=0, index=nothing, src=1)
    check(rng, sw.index_select, input=table[:0], dim=0, index=nothing)
    check(rng, sw.index_add, input=table[:0], dim=0, index=nothing, source=table[:0])
    check(rng, sw.aggregate, src=table[:0], groups=nothing, size=0)
    check(rng, sw.aggregate, src=table[:0], groups=nothing, reduce="mean", size=4, take=nothing)


@settings(max_examples=20)
@given(rngs)
def test_swapped_bytes(rng):
    table, index = rng.integers(99, size=(9, 2)).astype(">f4"), rng.permutation(9).astype(">i4")
    check(rng, sw.index_select, input=table, dim=0, index=index)
    check(rng, sw.index_add, input=table, dim=0, index=index // 2, source=table.astype("<f4"))
    check(rng, sw.aggregate, src=table, groups=index // 2, size=7, take=index, weight=table)
