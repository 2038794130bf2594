"""Paddle's spelling of the index operations, on any kind of array. It needs no Paddle.

The differences from the functions in `stridewise` are the order of the arguments, that a negative
index counts from the end, and that `take_along_axis` broadcasts. A `name` is ignored, as it is
in Paddle outside a static graph.
"""

import typing as _typing

from ..._rules import dtypes as _dtypes
from ..._tensor import (
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from ._creation import ones, to_tensor, zeros
from ._index_ops import index_add, index_add_, index_select, take_along_axis

__all__ = [
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "index_add",
    "index_add_",
    "index_select",
    "int8",
    "int16",
    "int32",
    "int64",
    "ones",
    "take_along_axis",
    "to_tensor",
    "uint8",
    "zeros",
]


if _typing.TYPE_CHECKING:
    bfloat16 = _dtypes.extended_float("bfloat16")
else:

    def __getattr__(name: str) -> object:
        """Loads `bfloat16` on first use, which keeps the import quick."""
        if name != "bfloat16":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _dtypes.extended_float(name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
