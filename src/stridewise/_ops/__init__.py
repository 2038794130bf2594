"""The public functions, and each one's gradient, written once in terms of the others."""

from .._kernels import get_num_threads, set_num_threads
from .entry import defer_with
from .grouping import aggregate, group_softmax
from .groups import Groups
from .indexing import (
    gather,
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
)
from .memory import contiguous, shares_memory

__all__ = [
    "Groups",
    "aggregate",
    "contiguous",
    "defer_with",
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
