"""Gather, scatter and reshape tensors at memory speed, and see exactly what happened."""

import typing as _typing

from . import _chunked, _kernels, _tensor  # noqa: F401 (importing _chunked gives the ops their Dask forms)
from ._errors import DTypeError, IndexRangeError, ShapeError, StorageError, StridewiseError
from ._ops import (
    Groups,
    aggregate,
    contiguous,
    gather,
    get_num_threads,
    group_softmax,
    index_add,
    index_add_,
    index_copy,
    index_copy_,
    index_reduce,
    index_reduce_,
    index_select,
    scatter,
    scatter_,
    scatter_add,
    scatter_add_,
    scatter_reduce,
    scatter_reduce_,
    set_num_threads,
    shares_memory,
)
from ._tensor import *  # noqa: F403
from ._timing import Benchmark, Timer

__version__ = "0.1.0"

__all__ = [
    "Benchmark",
    "DTypeError",
    "Explanation",
    "Groups",
    "IndexRangeError",
    "ShapeError",
    "Step",
    "StorageError",
    "StridewiseError",
    "Timer",
    "aggregate",
    "bfloat16",
    "contiguous",
    "explain",
    "gather",
    "get_num_threads",
    "group_softmax",
    "index_add",
    "index_add_",
    "index_copy",
    "index_copy_",
    "index_reduce",
    "index_reduce_",
    "index_select",
    "scatter",
    "scatter_",
    "scatter_add",
    "scatter_add_",
    "scatter_reduce",
    "scatter_reduce_",
    "set_num_threads",
    "shares_memory",
]
__all__ += _tensor.__all__

if _typing.TYPE_CHECKING:
    from ._explain import Explanation, Step, explain

    bfloat16 = _kernels.extended_float("bfloat16")
else:

    def __getattr__(name: str) -> object:
        """Loads `explain` and `bfloat16` on first use, which keeps the import quick."""
        if name == "bfloat16":
            return _kernels.extended_float(name)
        if name not in ("Explanation", "Step", "explain"):
            raise AttributeError(f"module 'stridewise' has no attribute {name!r}")
        from . import _explain

        return getattr(_explain, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
