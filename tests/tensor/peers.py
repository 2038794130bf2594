"""Carrying tensors between torch and stridewise without using the interchange under test."""

import numpy as np
import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

DTYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
]
WIDE_UNSIGNED = ["uint16", "uint32", "uint64"]


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def ours(value):
    """The same argument for stridewise. A tensor keeps its layout, over a copy of its storage."""
    if isinstance(value, torch.Tensor):
        raw = torch.empty(0, dtype=torch.uint8).set_(value.untyped_storage()).clone().numpy()
        flat = sw.tensor(raw).view(ours(value.dtype))
        return flat.as_strided(tuple(value.shape), value.stride(), value.storage_offset())
    if isinstance(value, torch.dtype):
        return getattr(sw, name_of(value))
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(map(ours, value))
    return value


def steps(tensor):
    return [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def assert_same(got, expected, *, values=True, layout=True):
    assert (got.shape, got.dtype.name) == (tuple(expected.shape), name_of(expected.dtype))
    if values:
        np.testing.assert_array_equal(got.tolist(), expected.tolist())
    if layout:
        assert got.storage_offset() == expected.storage_offset()
        assert got.is_contiguous() == expected.is_contiguous()
        if expected.numel():
            assert steps(got) == steps(expected)


def both(call, theirs, mine):
    """Both results, or None once it is seen that code written for torch catches our error."""
    try:
        expected = call(theirs)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        with pytest.raises(sw.StridewiseError) as caught:
            call(mine)
        assert isinstance(caught.value, type(error)) or isinstance(error, NotImplementedError), (
            call,
            error,
            caught.value,
        )
        return None
    return call(mine), expected
