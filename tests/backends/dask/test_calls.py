"""What a call with a Dask array accepts, refuses and computes, and the names of its tasks."""

import subprocess
import sys

import numpy as np
import pytest

import stridewise as sw
from stridewise._errors import ArgumentError, UnsupportedError
from tests.arrays import BFLOAT16, assert_same

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

TABLE = np.arange(12.0).reshape(6, 2)
ROWS = np.array([5, 0, 3, 3, 1, 0])
CELLS = np.stack([ROWS, ROWS[::-1]], 1)
table, rows, cells = da.from_array(TABLE, (4, 1)), da.from_array(ROWS, 4), da.from_array(CELLS, 3)


@pytest.fixture(autouse=True)
def computing_is_explicit():
    def refuse(*args, **kwargs):
        raise AssertionError("building a graph computed something")

    with dask.config.set(scheduler=refuse):
        yield


def computed(array):
    assert isinstance(array, da.Array)
    return array.compute(scheduler="sync")


def distinct_calls():
    square = np.arange(36.0).reshape(6, 6)
    return [
        sw.gather(table, 0, cells),
        sw.gather(table, 0, cells[::-1]),
        sw.gather(table + 1, 0, cells),
        sw.gather(table.rechunk(2), 0, cells),
        sw.index_select(square, 0, rows),
        sw.index_select(square.T, 0, rows),
        sw.index_select(square.view(np.int64), 0, rows),
        sw.index_select(square, 1, rows),
        sw.index_select(np.broadcast_to(1.0, (6, 2)), 0, rows),
        sw.index_select(np.broadcast_to(1.0, (6, 3)), 0, rows),
        sw.index_select(np.zeros(6, BFLOAT16), 0, rows),
        sw.index_select(np.zeros(6, "V2"), 0, rows),
        sw.index_add(table, 0, rows, table),
        sw.index_add(table, 0, rows, table, alpha=2),
        sw.index_add(table, 0, rows, table, alpha=2 + 1e-15),
        sw.index_add(TABLE, 0, rows, table),
        sw.index_add(table, 0, rows, TABLE),
        sw.index_copy(table, 0, rows, table),
        sw.index_reduce(table, 0, rows, table, "prod"),
        sw.scatter(table, 0, cells, 0.0),
        sw.scatter(table, 0, cells, value=-0.0),
        sw.scatter_add(table, 0, cells, table),
        sw.scatter_reduce(table, 0, cells, table, "amax"),
        sw.scatter_reduce(table, 0, cells, table, "amin"),
        sw.scatter_reduce(table, 0, cells, table, "amin", include_self=False),
        sw.aggregate(table, rows, size=6),
        sw.aggregate(table, rows, size=7),
        sw.aggregate(table, rows, size=6, fill=1),
        sw.aggregate(table, rows, size=6, take=rows),
        sw.aggregate(table, rows, size=6, weight=table),
        sw.aggregate(table, rows, size=6, fill=table),
        sw.aggregate(table, sw.Groups(ROWS)),
        sw.aggregate(table, sw.Groups(ROWS[::-1])),
        *sw.aggregate(table, rows, "amax", size=6, return_arg=True),
    ]


def test_equal_calls_have_equal_tasks_and_different_calls_different_names():
    first, second = distinct_calls(), distinct_calls()
    assert [set(x.dask) for x in first] == [set(x.dask) for x in second]
    assert len({dask.base.tokenize(x) for x in first}) == len(first)
    for together, alone in zip(dask.compute(*first, scheduler="sync"), second, strict=True):
        assert_same(together, computed(alone))


def test_names_are_the_same_in_another_process_and_dask_loads_only_when_used():
    code = (
        "import sys, stridewise as sw; assert 'dask' not in sys.modules; import dask.array as da;"
        "print(sw.aggregate(da.ones(4, chunks=2), [0, 1, 1, 0], weight=[1, 2, 3, 4]).name)"
    )
    name = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert name == sw.aggregate(da.ones(4, chunks=2), [0, 1, 1, 0], weight=[1, 2, 3, 4]).name


def test_the_chunk_size_setting_is_part_of_the_name():
    with dask.config.set({"array.chunk-size": "64B"}):
        fine = sw.aggregate(table, rows, size=50)
    coarse = sw.aggregate(table, rows, size=50)
    assert fine.npartitions > coarse.npartitions
    assert fine.name != coarse.name


def test_results_feed_further_dask_work():
    result = sw.index_select(sw.index_add(table * 2, 0, rows, table), 0, rows)[1:5].sum(0)
    assert_same(computed(result), sw.index_add(TABLE * 2, 0, ROWS, TABLE)[ROWS][1:5].sum(0))


@pytest.mark.parametrize("kind", ["list", "stridewise", "torch", "paddle", "jax.numpy"])
def test_other_kinds_of_array_mix_with_dask(kind):
    module = None if kind == "list" else pytest.importorskip(kind)
    maker = {"paddle": "to_tensor", "jax.numpy": "array"}.get(kind, "tensor")
    make = getattr(module, maker) if module else np.ndarray.tolist
    values = TABLE.astype("f8" if kind == "list" else "f4")
    lazy, expected = da.from_array(values, 4), sw.index_add(values, 0, ROWS, values)
    assert_same(computed(sw.index_add(make(values), 0, rows, make(values))), expected)
    assert_same(computed(sw.index_add(lazy, 0, make(ROWS), make(values))), expected)


def test_an_array_in_memory_may_change_after_the_call():
    values = TABLE.copy()
    result = sw.index_select(values, 0, rows)
    values[:] = -1
    assert_same(computed(result), TABLE[ROWS])


def test_a_read_only_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "table.npy", TABLE)
    mapped = np.load(tmp_path / "table.npy", mmap_mode="r")
    result = sw.aggregate(mapped, rows, size=6)
    pieces = [task() for key, task in result.dask.items() if key[0].startswith("aggregate-src")]
    assert [np.shares_memory(piece, mapped) for piece in pieces] == [True, True]
    assert_same(computed(result), sw.aggregate(TABLE, ROWS))


def test_size_is_found_from_groups_that_are_in_memory():
    assert sw.aggregate(table, [0, 0, 0, 8, 1, 1]).shape == (9, 2)
    assert sw.aggregate(table, sw.Groups(ROWS, 11)).shape == (11, 2)


@pytest.mark.parametrize("chunk", [1, 7, 1000])
@pytest.mark.parametrize(
    ("dtype", "value", "reduce", "expected"),
    [
        ("f2", 1, "sum", 3000),
        (BFLOAT16, 1, "sum", 3008),
        ("f2", 60000, "mean", 60000),
        ("i1", 100, "mean", 100),
        ("i8", 2**51 + 1, "mean", 2**51 + 1),
        ("u1", 1, "sum", 3000 % 256),
    ],
)
def test_nothing_is_narrowed_between_chunks(chunk, dtype, value, reduce, expected):
    # Two long runs, whose own sums do not fit the dtype either, around many short ones.
    chunks = ((2049, *[chunk] * (49 // chunk), 951 - 49 // chunk * chunk),)
    values, zeros = da.from_array(np.full(3000, value, dtype), chunks), np.zeros(3000, int)
    start, wanted = np.zeros(1, dtype), np.array([expected]).astype(dtype)
    assert_same(computed(sw.aggregate(values, zeros, reduce, dtype=dtype)), wanted)
    for op in (sw.index_reduce, sw.scatter_reduce):
        assert_same(computed(op(start, 0, zeros, values, reduce, include_self=False)), wanted)


def test_alpha_and_weights_on_halves_are_applied_in_float32():
    values, zeros = da.from_array(np.array([60000, -60000, 1], "f2"), 1), [0, 0, 0]
    assert computed(sw.index_add(np.zeros(1, "f2"), 0, zeros, values, alpha=1e5 / 4)) == 24992
    assert computed(sw.aggregate(values, zeros, weight=[4, 4, 4])) == 4


def test_floats_are_bit_for_bit_when_dim_is_not_cut():
    values = np.random.default_rng(0).normal(size=(4, 500)).astype("f4")
    index = np.arange(2000).reshape(4, 500) % 3
    lazy = da.from_array(values, (1, -1))
    assert_same(
        computed(sw.scatter_add(lazy, 1, index, lazy)), sw.scatter_add(values, 1, index, values)
    )


@pytest.mark.parametrize("bad", [6, -1, 2**63 + 5])
@pytest.mark.parametrize("chunks", [-1, (2, 1)])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, rows, cells: sw.gather(x, 0, cells),
        lambda x, rows, cells: sw.gather(x.T, 1, cells.T),
        lambda x, rows, cells: sw.index_select(x.T, -1, rows),
        lambda x, rows, cells: sw.index_add(x, 0, rows, x),
        lambda x, rows, cells: sw.scatter(x, 0, cells, 1),
        lambda x, rows, cells: sw.scatter_reduce(x.T, 1, cells.T, x.T, "mean"),
        lambda x, rows, cells: sw.aggregate(x, rows, size=6),
        lambda x, rows, cells: sw.aggregate(x, rows, size=0),
        lambda x, rows, cells: sw.aggregate(x, ROWS, take=rows),
    ],
)
def test_a_bad_index_is_reported_when_computed_at_its_place_in_the_whole(call, chunks, bad):
    index = CELLS.astype(np.uint64 if bad > 2**63 else np.int16)
    index[5, 1] = bad
    with pytest.raises(sw.IndexRangeError) as in_memory:
        call(TABLE, index[:, 1], index)
    lazy = da.from_array(index, -1 if chunks == -1 else (4, 1))
    result = call(da.from_array(TABLE, chunks), lazy[:, 1], lazy)
    with pytest.raises(sw.IndexRangeError) as raised:
        computed(result)
    if "of size 0" in str(in_memory.value):  # every entry is bad, and any chunk may be first
        assert "no index is valid" in str(raised.value)
    else:
        assert str(raised.value) == str(in_memory.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, rows: sw.gather(x, 0, rows),
        lambda x, rows: sw.gather(x, 2, x),
        lambda x, rows: sw.index_select(x, 0, rows * 1.0),
        lambda x, rows: sw.index_select(x.astype(object), 0, rows),
        lambda x, rows: sw.index_add(x, 0, rows[1:], x),
        lambda x, rows: sw.index_add(x, 0, rows, x.astype("f4")),
        lambda x, rows: sw.index_add(rows, 0, rows, rows, alpha=2.5),
        lambda x, rows: sw.scatter(rows, 0, rows, 0.5),
        lambda x, rows: sw.scatter(rows, 0, rows, rows[1:]),
        lambda x, rows: sw.scatter_reduce(rows, 0, rows, rows, "median"),
        lambda x, rows: sw.scatter_reduce(rows * 1j, 0, rows, 1, "amax"),
        lambda x, rows: sw.aggregate(x, rows, size=-1),
        lambda x, rows: sw.aggregate(x, rows, size=2**62),
        lambda x, rows: sw.aggregate(x, rows, size=6, return_arg=True),
        lambda x, rows: sw.aggregate(x, rows, size=6, take=rows[1:]),
        lambda x, rows: sw.aggregate(x, rows, size=6, weight=x.T),
        lambda x, rows: sw.aggregate(x, rows, size=6, fill=x.T),
    ],
)
def test_a_bad_call_fails_at_once_as_it_does_in_memory(call):
    with pytest.raises(sw.StridewiseError) as in_memory:
        call(TABLE, ROWS)
    with pytest.raises(type(in_memory.value)) as raised:
        call(table, rows)
    assert str(raised.value) == str(in_memory.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.index_add_(table, 0, rows, table), "in-place op .* use index_add,"),
        (lambda: sw.scatter_(TABLE.copy(), 0, cells, 1), "in-place op .* use scatter,"),
        (lambda: sw.gather(table, 0, cells, out=np.empty((6, 2))), "out= has no lazy form"),
        (lambda: sw.gather(TABLE, 0, CELLS, out=table), "out= has no lazy form"),
        (lambda: sw.index_select(table, 0, rows[rows > 0]), "index has unknown chunk sizes"),
        (lambda: sw.index_select(table[rows > 0], 0, [0]), "input has unknown chunk sizes"),
        (lambda: sw.aggregate(table, rows, size=rows.max()), "size cannot be a Dask array"),
        (lambda: sw.index_select(TABLE, rows.min(), ROWS), "dim cannot be a Dask array"),
        (lambda: sw.index_add(table, 0, rows, table, alpha=table.max()), "alpha cannot be"),
        (lambda: sw.contiguous(table), "contiguous: this has no lazy form"),
        (lambda: sw.shares_memory(TABLE, table), "shares_memory: this has no lazy form"),
        (lambda: sw.Groups(rows), "no lazy form"),
    ],
)
def test_what_has_no_lazy_form_is_refused(call, message):
    with pytest.raises(UnsupportedError, match=message):
        call()


def test_aggregate_asks_for_size():
    with pytest.raises(ArgumentError, match="pass size="):
        sw.aggregate(table, rows)


def test_a_result_of_too_many_chunks_is_refused():
    with pytest.raises(sw.ShapeError, match="the limit is 10000 "):
        sw.aggregate(table, rows, size=10**17)


def test_a_gradient_is_not_dropped_silently():
    torch = pytest.importorskip("torch")
    with pytest.raises(UnsupportedError, match="input needs a gradient"):
        sw.index_select(torch.ones(6, requires_grad=True), 0, rows)


def test_chunks_must_be_plain_numpy_arrays():
    with pytest.raises(sw.DTypeError, match="masked"):
        sw.index_select(da.ma.masked_less(table, 3), 0, rows)
    sparse = pytest.importorskip("scipy.sparse")
    with pytest.raises(UnsupportedError, match="must be NumPy arrays, not scipy"):
        sw.index_select(table.map_blocks(sparse.csr_array), 0, rows)


def test_chunks_must_be_what_they_are_declared_to_be():
    with pytest.raises(sw.ShapeError, match=r"of index has shape \(1,\), but"):
        computed(sw.index_select(table, 0, rows.map_blocks(lambda x: x[:1], dtype=int)))
    with pytest.raises(sw.DTypeError, match="of index has dtype float64, but"):
        computed(sw.index_select(table, 0, rows.map_blocks(lambda x: x / 2, dtype=int)))
