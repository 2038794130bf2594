"""Operands whose labels disagree, and categoricals, are refused in every op."""

import numpy as np
import pytest

import stridewise as sw

pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")

FRAME = pd.DataFrame({"key": [0, 1, 1], "value": [9.0, 2.0, 4.0]})
ZEROS = np.zeros(3)

# Each takes values and an index, which have an element for each entry.
CALLS = {
    "aggregate": sw.aggregate,
    "weight": lambda values, index: sw.aggregate(ZEROS + 1, index, weight=values),
    "weighted variance": lambda values, index: sw.aggregate(
        np.arange(3.0), index, "var", weight=values
    ),
    "take": lambda values, index: sw.aggregate(ZEROS + 1, [0, 1, 1], take=index, weight=values),
    "group_softmax": sw.group_softmax,
    "index_add": lambda values, index: sw.index_add(ZEROS, 0, index, values),
    "index_copy": lambda values, index: sw.index_copy(ZEROS, 0, index, values),
    "scatter_reduce": lambda values, index: sw.scatter_reduce(ZEROS, 0, index, values, "amax"),
    "at": lambda values, index: sw.at(ZEROS)[index].add(values),
}


@pytest.mark.parametrize(
    "convert", [lambda x: x, xr.DataArray.from_series], ids=["pandas", "xarray"]
)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_another_order_is_refused_and_the_advice_works(call, convert):
    values, index = convert(FRAME.value.sort_values()), convert(FRAME.key)
    with pytest.raises(sw.ShapeError, match=r"paired by position.*reindex"):
        call(values, index)
    aligned = call(values.reindex_like(index), index)
    np.testing.assert_array_equal(aligned, call(FRAME.value.to_numpy(), FRAME.key.to_numpy()))
    np.testing.assert_array_equal(call(values.to_numpy(), index), call(values, index.to_numpy()))


def test_tables_are_paired_by_their_columns_too():
    table = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})
    for call in (
        lambda other: sw.index_add(table, 0, [0, 1], other),
        lambda other: sw.gather(table, 0, other.astype(int) % 2),
        lambda other: sw.aggregate(table, [0, 0], weight=other),
    ):
        call(table)
        with pytest.raises(sw.ShapeError, match="columns"):
            call(table[["b", "a"]])


def test_a_mask_is_paired_with_its_array_and_indices_with_each_other():
    shuffled = FRAME.sort_values("value")
    with pytest.raises(sw.ShapeError, match="paired by position"):
        sw.at(FRAME.value)[shuffled.value > 3].get()
    with pytest.raises(sw.ShapeError, match="paired by position"):
        sw.at(np.eye(2))[FRAME.key, shuffled.key].get()


def test_a_table_that_is_looked_up_is_not_paired_with_its_index():
    assert sw.index_select(FRAME.value.sort_values(), 0, FRAME.key).tolist() == [2, 4, 4]
    assert sw.aggregate(FRAME.value.sort_values(), FRAME.key, take=FRAME.key).tolist() == [2, 8]


def test_labels_along_another_dim_name_that_dim():
    field, months = (
        xr.DataArray(np.eye(3), dims=["site", "time"]),
        xr.DataArray([0, 0, 1], dims="time"),
    )
    with pytest.raises(sw.ShapeError, match="Pass dim=1"):
        sw.aggregate(field, months)
    assert sw.aggregate(field, months, dim=1).shape == (3, 2)


@pytest.mark.parametrize("wrap", [lambda x: x, pd.Series, pd.CategoricalIndex])
@pytest.mark.parametrize(
    "call",
    [*CALLS.values(), lambda _, index: sw.Groups(index), lambda x, index: sw.gather(x, 0, index)],
)
def test_a_categorical_is_no_index(call, wrap):
    with pytest.raises(sw.DTypeError, match=r"categorical.*codes"):
        call(ZEROS, wrap(pd.Categorical([1, 2, 1])))


@pytest.mark.parametrize(
    "call",
    [
        lambda values: sw.aggregate(values, [0, 0, 0], "max"),
        lambda values: sw.aggregate(values, [0, 0, 0], ("count", "min")),
        lambda values: sw.index_reduce(np.zeros(1, int), 0, [0, 0, 0], values, "amax"),
        lambda values: sw.at(np.zeros(1, int))[[0, 0, 0]].min(values),
    ],
)
def test_a_categorical_has_an_order_of_its_own(call):
    with pytest.raises(sw.DTypeError, match=r"categorical.*order"):
        call(pd.Categorical([1, 2, 3], [3, 2, 1], ordered=True))
