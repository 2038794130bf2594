"""The rules that every op keeps, on the inputs where other libraries have broken them."""

import array
import pickle
import tracemalloc
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import stridewise as sw
from tests.arrays import BFLOAT16, assert_same

f32 = lambda values: np.array(values, np.float32)  # noqa: E731
NAN = np.nan


def test_a_source_that_is_the_target_is_read_first():
    whole, spaced, buffer = f32([1, 2, 4]), f32([1, 0, 2, 0, 4])[::2], f32([1, 2, 4]).data
    for target, source in [(whole, whole), (spaced, spaced[:]), (np.asarray(buffer), buffer)]:
        sw.index_add_(target, 0, [1, 2, 0], source)
        assert target.tolist() == [5, 3, 6]


def test_out_may_overlap_any_operand():
    x = f32([10, 20, 30])
    assert sw.index_select(x, 0, [2, 0, 1], out=x).tolist() == [30, 10, 20]
    index = np.array([2, 0, 1])
    assert sw.gather(np.array([7, 8, 9]), 0, index, out=index).tolist() == [9, 7, 8]
    index = np.array([1, 2, 0])
    assert sw.scatter_(index, 0, index, [7, 8, 9]).tolist() == [9, 7, 8]
    x = f32([1, 2, 3, 4])
    assert sw.index_add(x[:3], 0, [0], [10], out=x[1:]).tolist() == [11, 2, 3]
    square = np.arange(10_000).reshape(100, 100)
    assert_same(sw.contiguous(square.T, out=square), np.arange(10_000).reshape(100, 100).T)
    x = f32([1, 2, 3])
    assert sw.aggregate(x, [1, 0, 1], size=3, weight=x, fill=x, out=x).tolist() == [4, 10, 3]


def test_only_a_target_whose_elements_overlap_is_refused():
    strided = np.lib.stride_tricks.as_strided
    memory = np.zeros(16, np.float32)
    for strides in [(0, 4), (4, 4), (8, 4), (12, 2)]:
        with pytest.raises(sw.StorageError, match="share memory"):
            sw.scatter_(strided(memory, (2, 3), strides), 1, [[0]], 1)
    assert sw.scatter_(strided(memory, (1, 3), (0, 4)), 1, [[2]], 5).tolist() == [[0, 0, 5]]
    interleaved = strided(np.zeros(16, np.float32), (2, 3), (12, 8))
    assert sw.scatter_(interleaved, 1, [[2], [0]], 5).tolist() == [[0, 0, 5], [5, 0, 0]]


def test_read_only_memory_is_read_but_never_written(tmp_path):
    np.save(tmp_path / "x.npy", f32([1, 2, 3]))
    for x in (
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        np.frombuffer(f32([1, 2, 3]).tobytes(), "f4"),
    ):
        assert sw.index_add(x, 0, [0], [1]).tolist() == [2, 2, 3]
        with pytest.raises(sw.StorageError, match="input is read-only"):
            sw.index_add_(x, 0, [0], [1])
        with pytest.raises(sw.StorageError, match="out is read-only"):
            sw.gather(f32([1]), 0, [0, 0, 0], out=x)


def test_a_buffer_can_be_a_target_but_a_list_cannot():
    buffer = array.array("f", [1, 2])
    assert sw.index_add_(buffer, 0, [1], [5]) is buffer
    assert buffer.tolist() == [1, 7]
    with pytest.raises(sw.StorageError, match="cannot write into a list"):
        sw.index_add_([1, 2], 0, [1], [5])


def test_nothing_is_broadcast():
    assert sw.gather(np.arange(12).reshape(2, 2, 3), 0, [[[1, 0], [0, 1]]]).tolist() == [
        [[6, 1], [3, 10]]
    ]
    summed = sw.scatter_add(np.zeros((2, 2)), 1, [[1, 0]], [[1, 2], [3, 4]])
    assert summed.tolist() == [[2, 1], [0, 0]]


def test_strides_of_inputs_and_out():
    b = np.zeros((2, 3), np.float32)
    sw.gather([[1, 2], [3, 4]], 1, [[1, 0], [0, 0]], out=b[:, 1:])
    assert b.tolist() == [[0, 2, 1], [0, 3, 3]]
    assert sw.index_select(np.array([1, 2, 3, 4])[::-1], 0, [0, 3]).tolist() == [4, 1]


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("other", ["<", ">"])
def test_either_byte_order(order, other):
    x, y = np.array([1, 2, 4], order + "f4"), np.array([10, 20, 30], other + "f4")
    index = np.array([2, 2, 0], other + "i4")
    assert_same(sw.gather(x, 0, index), np.array([4, 4, 1], x.dtype))
    assert_same(sw.index_add(x, 0, index, y), np.array([31, 2, 34], x.dtype))
    assert sw.index_add_(x.copy(), 0, index, y).tolist() == [31, 2, 34]
    assert sw.scatter(x, 0, index, y, out=y.copy()).tolist() == [30, 2, 20]
    assert sw.gather(x, 0, index, out=y.copy()).tolist() == [4, 4, 1]
    assert sw.contiguous(x, out=y.copy()).tolist() == [1, 2, 4]
    assert sw.aggregate(x, index, weight=y, out=y.copy()).tolist() == [120, 0, 50]
    assert sw.group_softmax(x[[0, 0, 1]], index).tolist() == [0.5, 0.5, 1]


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("row", [(), (2,)])
def test_half_precision_rounds_once(index_type, row):
    index, ones = np.zeros(3000, index_type), np.ones((3000, *row), np.float16)
    zeros = np.zeros((1, *row), np.float16)
    assert (sw.index_add(zeros, 0, index, ones) == 3000).all()
    assert (sw.index_add(zeros, 0, index, ones, alpha=2) == 6000).all()
    assert (sw.scatter_add(zeros, 0, np.zeros(ones.shape, index_type), ones) == 3000).all()
    assert (sw.aggregate(ones[:2048].astype(BFLOAT16), index[:2048]) == 2048).all()


def test_integer_means_are_wide_and_floor_only_in_an_integer_dtype():
    operands = np.int8([100, 100, -1, -2]), [0, 0, 1, 1], "mean"
    assert sw.aggregate(*operands).tolist() == [100, -1.5]
    assert sw.aggregate(*operands, dtype=np.int8).tolist() == [100, -2]


@pytest.mark.parametrize("reduce", ["amax", "amin", "max", "min"])
def test_nan_propagates(reduce):
    result = sw.scatter_reduce(f32([0, 0]), 0, [0, 0, 1, 1], [NAN, 3, 3, NAN], reduce)
    assert np.isnan(result).all()


def test_a_narrow_index_is_not_read_as_a_mask():
    assert sw.gather([[1, 2], [3, 4]], 1, np.uint8([[1], [1]])).tolist() == [[2], [4]]


def test_offsets_past_2_to_the_31():
    table = np.zeros((32769, 65536), np.uint8)  # its pages stay untouched
    table[-1, 5] = 7
    row = np.int32([32768])
    assert sw.index_select(table, 0, row)[0, 5] == 7
    assert sw.gather(table, 0, np.full((1, 6), 32768, np.int32))[0, 5] == 7
    assert sw.aggregate(table, [0, 0], take=row.repeat(2))[0, 5] == 14
    assert sw.contiguous(table[::16384, :8].T)[5, 2] == 7
    sw.index_add_(table, 0, row, np.ones((1, 65536), np.uint8))
    sw.scatter_reduce_(table.reshape(-1), 0, [2**31 + 5], [20], "mean")
    assert table[-1, 4:7].tolist() == [1, 14, 1]


def test_64_dims():
    shape = (2, *[1] * 62, 3)
    x = np.arange(6).reshape(shape)
    assert sw.contiguous(x.T).ravel().tolist() == [0, 3, 1, 4, 2, 5]
    assert sw.index_add(x, 0, [1, 0], x).ravel().tolist() == [3, 5, 7] * 2
    assert sw.scatter(x.astype("S3"), 0, x % 1, b"x").ravel().tolist()[2:4] == [b"x", b"3"]


def test_lists_and_scalars_take_the_targets_dtype():
    assert sw.scatter(np.zeros(2, np.uint64), 0, [0, 1], [2**64 - 1, 1]).tolist() == [2**64 - 1, 1]
    assert sw.index_add(np.int8([1]), 0, [0], [2.0], alpha=3.0).tolist() == [7]
    assert sw.scatter(f32([0]), 0, [0], value=10**30).tolist() == f32([1e30]).tolist()
    assert sw.scatter(np.array(["ab", "cd"]), 0, [1], "x").tolist() == ["ab", "x"]
    assert sw.index_select([1, 2], 0, []).shape == (0,)


@pytest.mark.parametrize(
    ("dtype", "fits", "misfit"),
    [
        ("M8[ns]", "2000-01-01", "3000-01-01"),
        ("M8[D]", "NaT", np.datetime64("2000-01-01T12")),
        ("m8[s]", np.timedelta64(2000, "ms"), np.timedelta64(1500, "ms")),
        ("i1,U2", [(2, "hi")], [(2.7, "hi")]),
        ("i1,U2", [(2, "hi")], [(2, "hello")]),
        ("V2", b"hi", b"hello"),
        (ml_dtypes.int4, 7, 100),
        (ml_dtypes.float8_e4m3fn, 1.5, np.inf),
    ],
)
def test_rarer_dtypes_take_only_values_that_fit(dtype, fits, misfit):
    target = np.zeros(1, dtype)
    assert_same(sw.scatter(target, 0, [0], fits), np.array(fits, dtype).reshape(1))
    with pytest.raises(sw.DTypeError, match="does not fit"):
        sw.scatter(target, 0, [0], misfit)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("dtype", "fits", "misfit"),
    [
        ("M8[D]", ["NaT", "2000-01-01"], ["NaT", "2000-01-01T12"]),
        ("M8[ns]", [None, ""], [None, "3000-01-01"]),
        ("m8[s]", [2, 3], [None, np.timedelta64(1500, "ms")]),
        ("m8[ns]", ["NaT", 2], [np.timedelta64(1, "ns"), np.timedelta64(10**6, "D")]),
    ],
)
def test_each_time_in_a_list_is_checked_whatever_stands_beside_it(dtype, fits, misfit):
    target = np.zeros(2, dtype)
    assert_same(sw.scatter(target, 0, [0, 1], fits), np.array(fits, dtype))
    with pytest.raises(sw.DTypeError, match="does not fit"):
        sw.scatter(target, 0, [0, 1], misfit)


def test_byte_order_inside_a_record():
    target, source = np.zeros(1, [("a", ">i2", 2)]), np.ones(1, [("a", "<i2", 2)])
    assert sw.index_copy(target, 0, [0], source)["a"].tolist() == [[1, 1]]


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def cyclic():
    value = []
    value += [value, value]
    return value


HUGE = np.broadcast_to(np.int64(0), 2**59)
BAD_CALLS = [
    (
        sw.IndexRangeError,
        r"index_add_: index\[1\] = 7 .* dim 0 of size 3 \(valid: 0 to 2\)",
        lambda x: sw.index_add_(x, 0, [0, 7], [10, 10]),
    ),
    (sw.IndexRangeError, "= -1 .*do not wrap", lambda x: sw.scatter_(x, 0, [0, -1], 9)),
    (sw.IndexRangeError, "= 3 ", lambda x: sw.gather(x + 1, 0, [0, 1, 3], out=x)),
    (sw.IndexRangeError, "= 3 ", lambda x: sw.index_copy(x + 1, 0, [0, 3], [5, 5], out=x)),
    (sw.IndexRangeError, f"= {2**64 - 1} ", lambda x: sw.gather(x, 0, np.uint64([2**64 - 1]))),
    (sw.IndexRangeError, f"holds {10**30}", lambda x: sw.gather(x, 0, [0, 10**30])),
    (sw.IndexRangeError, "no index is valid", lambda x: sw.index_select(np.zeros((0, 3)), 0, [0])),
    (sw.IndexRangeError, "= 7 ", lambda x: sw.index_select(np.zeros((3, 0)), 0, [7])),
    (sw.IndexRangeError, "= 7 ", lambda x: sw.index_add(np.zeros((3, 0)), 0, [7], [[]])),
    (sw.IndexRangeError, "dim 1 is out of range", lambda x: sw.gather(x, 1, [0])),
    (sw.IndexRangeError, r"groups\[2\] = 3", lambda x: sw.aggregate(x, [0, 1, 3], size=3, out=x)),
    (sw.IndexRangeError, r"groups\[0\] = -1", lambda x: sw.aggregate(x, [-1, -1, -1])),
    (
        sw.IndexRangeError,
        r"groups\[2\] = 2",
        lambda x: sw.aggregate(x, sw.Groups([0, 1, 2]), size=2),
    ),
    (sw.IndexRangeError, r"take\[1\] = 3", lambda x: sw.aggregate(x, [0, 2], take=[0, 3], out=x)),
    (sw.IndexRangeError, "start at 0", lambda x: sw.Groups.from_offsets([1, 2])),
    (
        sw.IndexRangeError,
        r"offsets\[2\] = 1",
        lambda x: sw.Groups.from_offsets(np.uint8([0, 2, 1])),
    ),
    (sw.ShapeError, "offsets is empty", lambda x: sw.Groups.from_offsets([])),
    (
        sw.ShapeError,
        "larger than input",
        lambda x: sw.scatter([[5, 6]], 1, [[0], [1], [0]], [[1], [2], [3]]),
    ),
    (sw.ShapeError, "larger than src", lambda x: sw.scatter_(x, 0, [0, 1], [1])),
    (sw.ShapeError, r"need \(2, 2\)", lambda x: sw.index_add(np.zeros((3, 2)), 0, [0, 2], [5, 7])),
    (sw.ShapeError, "must be 1-D", lambda x: sw.index_select(x, 0, [[0]])),
    (sw.ShapeError, "must be 1-D", lambda x: sw.aggregate(x, [[0, 0, 0]])),
    (sw.IndexRangeError, r"sw\.at\(x\)\[index\]", lambda x: sw.index_add_(x, 0, [-1], [1])),
    (sw.ShapeError, r"sw\.at.* a tuple", lambda x: sw.index_select(x, 0, (x.argsort(),) * 2)),
    (sw.ShapeError, r"sw\.at.* any shape", lambda x: sw.gather(x, 0, [[0]])),
    (sw.ShapeError, r"broadcast in sw\.at", lambda x: sw.index_add_(x, 0, [0, 1], 1)),
    (sw.ShapeError, "never resized", lambda x: sw.gather(x, 0, [0], out=x)),
    (sw.ShapeError, "groups has 2 entries", lambda x: sw.aggregate(x, [0, 0])),
    (sw.ShapeError, "groups has 2 entries", lambda x: sw.group_softmax(x, [0, 0])),
    (sw.ShapeError, "take has 1", lambda x: sw.aggregate(x, [0, 0], take=[0])),
    (sw.ShapeError, "weight has shape", lambda x: sw.aggregate(x, [0, 0, 0], weight=[1, 2])),
    (sw.ShapeError, "weight has shape", lambda x: sw.aggregate(x, [0, 0, 0], weight=[[1]] * 3)),
    (sw.ShapeError, "fill has shape", lambda x: sw.aggregate(x, [0, 0, 0], fill=[1, 2])),
    (sw.ShapeError, "must not be negative", lambda x: sw.aggregate(x, [0, 0, 0], size=-1)),
    (sw.ShapeError, "overflows", lambda x: sw.aggregate(x, [0, 0, 2**62])),
    (sw.ShapeError, "overflows", lambda x: sw.index_select(np.zeros((1, 64)), 0, HUGE)),
    (sw.ShapeError, "nested past", lambda x: sw.gather(nested(100_000), 0, [0])),
    (sw.ShapeError, "nested past", lambda x: sw.gather(x, 0, cyclic())),
    (sw.ShapeError, "not a rectangular", lambda x: sw.gather([[1], [2, 3]], 0, [0])),
    (sw.DTypeError, "int64 but input has float32", lambda x: sw.scatter_(x, 0, [0], np.array([1]))),
    (sw.DTypeError, "out has dtype", lambda x: sw.gather(np.ones(1), 0, [0, 0, 0], out=x)),
    (sw.DTypeError, "not bool", lambda x: sw.index_select(x, 0, [True])),
    (sw.DTypeError, "not float32", lambda x: sw.index_select(x, 0, x)),
    (sw.DTypeError, "dim must be an integer", lambda x: sw.gather(x, 0.0, [0])),
    (sw.DTypeError, "size must be an integer", lambda x: sw.aggregate(x, [0, 0, 0], size=1.5)),
    (sw.DTypeError, "alpha holds 2.5", lambda x: sw.index_add([1], 0, [0], [1], alpha=2.5)),
    (sw.DTypeError, "holds 300", lambda x: sw.scatter(np.int8([1]), 0, [0], 300)),
    (sw.DTypeError, "holds -1", lambda x: sw.scatter(np.uint64([1]), 0, [0], -1)),
    (sw.DTypeError, "holds nan", lambda x: sw.scatter([1], 0, [0], NAN)),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter([1], 0, [0], 2**63)),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter([1], 0, [0], 2.0**63)),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter(np.ones(1, "u8"), 0, [0], 2.0**64)),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter([1], 0, [0], -(2**63) - 1)),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter_(x, 0, [0], 1e40)),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter_(x, 0, [0], 1j)),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter_(x, 0, [0], "1")),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter_(x, 0, [0], [None])),
    (sw.DTypeError, "does not fit", lambda x: sw.scatter(np.array(["a"]), 0, [0], "long")),
    (
        sw.DTypeError,
        "an item of source is masked",
        lambda x: sw.index_add_(x[None], 0, [0], [np.ma.array(x)]),
    ),
    (sw.DTypeError, "not NoneType", lambda x: sw.gather(None, 0, [0])),
    (sw.DTypeError, "not Groups", lambda x: sw.gather(x, 0, sw.Groups([0]))),
    (sw.DTypeError, "but input has", lambda x: sw.scatter_(x, 0, [0], np.array(["a"], "T"))),
    (sw.DTypeError, "objects", lambda x: sw.gather(x.astype(object), 0, [0])),
    (sw.DTypeError, "objects", lambda x: sw.contiguous(x.astype(object))),
    (sw.DTypeError, "masked", lambda x: sw.gather(np.ma.array(x), 0, [0])),
    (sw.DTypeError, "masked", lambda x: sw.index_add_(x, 0, [0, 0, 0], np.ma.array(x))),
    (sw.DTypeError, "no order", lambda x: sw.aggregate([1j], [0], "amax")),
    (sw.DTypeError, "cannot take the sum", lambda x: sw.aggregate(["a"], [0])),
    (sw.DTypeError, "must hold floats", lambda x: sw.group_softmax([1], [0])),
    (ValueError, "reduce must be", lambda x: sw.scatter_reduce_(x, 0, [0], [1], "median")),
    (ValueError, "return_arg", lambda x: sw.aggregate(x, [0, 1, 2], return_arg=True, out=x)),
    (ValueError, "from 1 to", lambda x: sw.set_num_threads(0)),
]


@pytest.mark.parametrize(("error", "cause", "call"), BAD_CALLS)
def test_bad_input_names_its_cause_and_changes_nothing(error, cause, call):
    x = f32([1, 2, 3])
    with pytest.raises(error, match=cause) as caught:
        call(x)
    assert isinstance(caught.value, sw.StridewiseError)
    assert x.tolist() == [1, 2, 3]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_errors_are_also_the_built_in_ones():
    assert issubclass(sw.StridewiseError, RuntimeError)
    assert issubclass(sw.IndexRangeError, IndexError)
    assert issubclass(sw.ShapeError, ValueError)
    assert issubclass(sw.DTypeError, TypeError)
    assert issubclass(sw.StorageError, ValueError)


def test_shares_memory_is_exact_across_kinds():
    x = np.arange(8)
    assert not sw.shares_memory(x[::2], x[1::2])
    assert sw.shares_memory(x[::2], sw.from_numpy(x)[::3])
    assert not sw.shares_memory(x, x.copy())


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("reduce", [None, "sum", "mean", "amax"])
def test_a_few_rows_into_a_swapped_table_convert_only_those(reduce):
    rows, source = np.array([70_000, 3, 70_000]), np.arange(24.0).reshape(3, 8)
    for index, in_place in [
        (rows, sw.index_reduce_ if reduce else sw.index_copy_),
        (rows[:, None] + np.arange(5), sw.scatter_reduce_ if reduce else sw.scatter_),
    ]:
        table, expected = np.ones((100_000, 8), ">f8"), np.ones((100_000, 8))
        arguments = 0, index, source, *[reduce] * bool(reduce)
        in_place(expected, *arguments)
        assert peak_bytes(partial(in_place, table, *arguments)) < table.nbytes / 100
        assert (table == expected).all()


def test_a_small_out_inside_a_large_input_copies_only_the_result():
    table = np.arange(800_000.0).reshape(-1, 8)
    expected = table[[99_999, 0, 1]]
    call = partial(sw.index_select, table, 0, [99_999, 0, 1], out=table[:3])
    assert peak_bytes(call) < table.nbytes / 100
    assert_same(table[:3], expected)


@pytest.mark.parametrize("place", [0, 50_000, -1])
@pytest.mark.parametrize("ignore_index", [None, -1, 2])
def test_a_bad_value_in_a_long_index_leaves_a_small_target_as_it_was(place, ignore_index):
    index = np.arange(300_000) % 5
    index[place] = 5
    grid = np.arange(50.0).reshape(5, 10)[:, ::2]
    before = grid.copy()
    with pytest.raises(sw.IndexRangeError, match="= 5 is out of range"):
        sw.index_add_(grid[0], 0, index, np.ones(len(index)), ignore_index=ignore_index)
    with pytest.raises(sw.IndexRangeError, match="= 5 is out of range"):
        sw.at(grid)[index % 2, index].add_(1, ignore_index=ignore_index)
    assert (grid == before).all()
