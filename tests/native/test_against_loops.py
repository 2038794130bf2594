"""Every kernel against the plain loops, over ranks, dtypes, layouts, builds and thread counts."""

import numpy as np
import pytest
from hypothesis import given, settings

import stridewise as sw
from tests import reference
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
from tests.machines import small_machines

many = settings(max_examples=300)


def resized(shape, dim, size):
    return tuple(size if d == dim % len(shape) else n for d, n in enumerate(shape))


def random_input(rng, dtype, least_rank=0):
    shape = random_shape(rng, rng.integers(least_rank, 7 if rng.random() < 0.3 else 4))
    rank = len(shape) or 1
    dim = int(rng.integers(-rank, rank))
    limit = shape[dim] if shape else 1
    others = max(1, int(np.prod(shape)) // max(limit, 1))
    entries = int(rng.integers(0, max(3, min(200, 600 // others)))) if limit else 0
    return random_array(rng, shape, dtype), dim, limit, entries


def element_index(rng, shape, dim, limit, entries):
    corner = [n if rng.random() < 0.8 else int(rng.integers(min(n, 1), n + 1)) for n in shape]
    return random_index(rng, resized(corner, dim, entries) if shape else (), limit)


def random_reduction(rng):
    dtype = pick(rng, [np.dtype("f4"), pick(rng, NUMBERS), pick(rng, NUMBERS)])
    return dtype, pick(rng, REDUCTIONS[:3] if dtype.kind == "c" else REDUCTIONS)


def check(rng, expected, function, input, *args, in_place=None, **options):
    """The new result, `out=` and the in-place form, on every machine."""
    for machine in small_machines(rng):
        with machine:
            assert_same(function(input, *args, **options), expected)
            out = random_array(rng, expected.shape, expected.dtype, writable=True)
            assert function(input, *args, **options, out=out) is out
            assert_same(out, expected)
            if in_place:
                target = scrambled(rng, input, writable=True)
                assert in_place(target, *args, **options) is target
                assert_same(target, expected)


@many
@given(rngs)
def test_contiguous(rng):
    shape = random_shape(rng, rng.integers(7), budget=5000)
    input = random_array(rng, shape, pick(rng, MOVABLE))
    check(rng, input.copy(), sw.contiguous, input)
    assert sw.contiguous(input).flags.c_contiguous


@many
@given(rngs)
def test_gather(rng):
    input, dim, limit, entries = random_input(rng, pick(rng, MOVABLE))
    index = element_index(rng, input.shape, dim, limit, entries)
    check(rng, reference.gather(input, dim, index), sw.gather, input, dim, index)


@many
@given(rngs)
def test_index_select(rng):
    input, dim, limit, entries = random_input(rng, pick(rng, MOVABLE))
    index = random_index(rng, entries if input.ndim else 1, limit)
    check(rng, reference.index_select(input, dim, index), sw.index_select, input, dim, index)


def by_element(rng, dtype):
    input, dim, limit, entries = random_input(rng, dtype)
    index = element_index(rng, input.shape, dim, limit, entries)
    larger = [n + int(rng.random() < 0.1) for n in index.shape]
    return input, dim, index, random_array(rng, larger, dtype)


def by_row(rng, dtype):
    input, dim, limit, entries = random_input(rng, dtype)
    shape = resized(input.shape, dim, entries) if input.ndim else ()
    index = random_index(rng, entries if input.ndim else 1, limit)
    return input, dim, index, random_array(rng, shape, dtype)


@many
@given(rngs)
def test_scatter(rng):
    args = by_element(rng, pick(rng, MOVABLE))
    check(rng, reference.scatter(*args), sw.scatter, *args, in_place=sw.scatter_)


@given(rngs)
def test_scatter_of_a_scalar(rng):
    input, dim, index, _ = by_element(rng, pick(rng, NUMBERS))
    expected = reference.scatter(input, dim, index, np.ones(index.shape, input.dtype))
    check(rng, expected, sw.scatter, input, dim, index, 1, in_place=sw.scatter_)


@many
@given(rngs)
def test_scatter_add(rng):
    args = by_element(rng, random_reduction(rng)[0])
    check(rng, reference.scatter(*args, "sum"), sw.scatter_add, *args, in_place=sw.scatter_add_)


@many
@given(rngs)
def test_index_copy(rng):
    args = by_row(rng, pick(rng, MOVABLE))
    check(rng, reference.index_scatter(*args), sw.index_copy, *args, in_place=sw.index_copy_)


@given(rngs)
def test_index_fill(rng):
    input, dim, index, source = by_row(rng, pick(rng, NUMBERS))
    value = random_array(rng, (), input.dtype)
    expected = reference.index_scatter(input, dim, index, np.broadcast_to(value, source.shape))
    check(rng, expected, sw.index_fill, input, dim, index, value, in_place=sw.index_fill_)


@many
@given(rngs)
def test_index_add(rng):
    dtype, _ = random_reduction(rng)
    alpha = pick(rng, [1, {"b": 0, "u": 3, "i": -3, "c": 0.3 - 2j}.get(dtype.kind, 0.3)])
    args = by_row(rng, dtype)
    expected = reference.index_scatter(*args, "sum", alpha=alpha)
    check(rng, expected, sw.index_add, *args, in_place=sw.index_add_, alpha=alpha)


@pytest.mark.parametrize(
    ("operands", "loops", "function", "in_place"),
    [
        (by_element, reference.scatter, sw.scatter_reduce, sw.scatter_reduce_),
        (by_row, reference.index_scatter, sw.index_reduce, sw.index_reduce_),
    ],
)
@settings(max_examples=500)
@given(rng=rngs)
def test_reduce(rng, operands, loops, function, in_place):
    dtype, reduce = random_reduction(rng)
    args, include_self = (*operands(rng, dtype), reduce), rng.random() < 0.5
    expected = loops(*args, include_self)
    check(rng, expected, function, *args, in_place=in_place, include_self=include_self)


@settings(max_examples=600)
@given(rngs)
def test_aggregate(rng):
    dtype, reduce = random_reduction(rng)
    src, dim, limit, entries = random_input(rng, dtype, least_rank=1)
    take = random_index(rng, entries, limit) if rng.random() < 0.6 else None
    entries, size = limit if take is None else entries, int(rng.integers(1, 30))
    groups = random_index(rng, entries, size)
    weight = None
    if rng.random() < 0.6:
        trailing = src.shape[dim % src.ndim + 1 :]
        heads = [
            n if rng.random() < 0.8 else 1 for n in trailing[: rng.integers(len(trailing) + 1)]
        ]
        weight = random_array(rng, (entries, *heads), dtype)
    shape = resized(src.shape, dim, size)
    fill = pick(rng, [0, 1, random_array(rng, shape[rng.integers(len(shape)) :], dtype)])
    expected, winners = reference.aggregate(src, groups, reduce, dim, size, take, weight, fill)

    options = {"dim": dim, "size": size, "take": take, "weight": weight, "fill": fill}
    options["dtype"] = reference.unwidened(dtype)
    for given_groups in (groups, sw.Groups(groups)):
        check(rng, expected, sw.aggregate, src, given_groups, reduce, **options)
        for machine in small_machines(rng) if reduce in ("amax", "amin") else ():
            with machine:
                values, arg = sw.aggregate(src, given_groups, reduce, **options, return_arg=True)
            assert_same(values, expected)
            assert_same(arg, winners)


@given(rngs)
def test_aggregate_is_the_unfused_ops_bit_for_bit(rng):
    dtype, width = pick(rng, ["f4", "f8"]), pick(rng, [1, 2, 3, 4, 8, 13, 64])
    src, weight = random_values(rng, (50, width), dtype), random_values(rng, 700, dtype)
    groups, take = random_index(rng, 700, 90), random_index(rng, 700, 50)
    with np.errstate(all="ignore"):
        terms = sw.index_select(src, 0, take) * weight[:, None]
    expected = sw.index_add(np.zeros((90, width), dtype), 0, groups, terms)
    for kind in (np.asarray, sw.Groups):
        check(
            rng, expected, sw.aggregate, src, kind(groups), size=90, take=kind(take), weight=weight
        )


@given(rngs)
def test_group_softmax(rng):
    dtype, log = pick(rng, FLOATS), rng.random() < 0.5
    shape = random_shape(rng, rng.integers(1, 4))
    scores = rng.normal(size=shape) * pick(rng, [1, 30]) + pick(rng, [0, 1000])
    src = scrambled(rng, np.where(rng.random(shape) < 0.2, -np.inf, scores).astype(dtype))
    dim = int(rng.integers(-len(shape), len(shape)))
    groups = random_index(rng, shape[dim], 6)
    expected = reference.group_softmax(src, groups, dim, log)
    # Subtracting the maximum in float32 costs up to 100 times its epsilon.
    tolerance = {"float64": 1e-13, "float32": 1e-5, "float16": 1e-3, "bfloat16": 8e-3}[dtype.name]
    first = sw.group_softmax(src, groups, dim=dim, log=log)
    assert first.dtype == dtype
    floor = max(tolerance * log, 6e-8 if dtype == np.float16 else 1e-37)
    np.testing.assert_allclose(first.astype(np.float64), expected, rtol=tolerance, atol=floor)
    for machine in small_machines(rng):
        with machine:
            assert_same(sw.group_softmax(src, sw.Groups(groups), dim=dim, log=log), first)
