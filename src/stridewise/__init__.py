"""Gather, scatter and reshape tensors at memory speed, and see exactly what happened."""

import typing as _typing

from . import _api, _tensor
from ._accelerate import accelerate
from ._api import *  # noqa: F403
from ._errors import (
    ArgumentError,
    DTypeError,
    IndexRangeError,
    ShapeError,
    StorageError,
    StridewiseError,
    UnsupportedError,
)
from ._rules import dtypes as _dtypes
from ._tensor import *  # noqa: F403
from ._timing import Benchmark, Timer

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Benchmark",
    "DTypeError",
    "Explanation",
    "IndexRangeError",
    "ShapeError",
    "Step",
    "StorageError",
    "StridewiseError",
    "Timer",
    "UnsupportedError",
    "accelerate",
    "bfloat16",
    "explain",
]
__all__ += _api.__all__
__all__ += _tensor.__all__

if _typing.TYPE_CHECKING:
    from ._explain import Explanation, Step, explain

    bfloat16 = _dtypes.extended_float("bfloat16")
else:

    def __getattr__(name: str) -> object:
        """Loads `explain` and `bfloat16` on first use, which keeps the import quick."""
        if name == "bfloat16":
            return _dtypes.extended_float(name)
        if name == "load_ipython_extension":  # for `%load_ext stridewise`
            from ._cli.magic import load_ipython_extension

            return load_ipython_extension
        if name not in ("Explanation", "Step", "explain"):
            raise AttributeError(f"module 'stridewise' has no attribute {name!r}")
        from . import _explain

        return getattr(_explain, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
