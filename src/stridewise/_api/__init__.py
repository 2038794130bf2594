"""The public functions, each of which only names a primitive and its operands."""

from .._native.reuse import empty_cache
from .._native.threads import get_num_threads, set_num_threads
from .by_group import aggregate, group_softmax
from .by_index import (
    gather,
    index_add,
    index_add_,
    index_copy,
    index_copy_,
    index_fill,
    index_fill_,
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
from .by_key import at
from .groupby import bins, groupby
from .groups import Groups, introduce_to_torch
from .memory import contiguous, shares_memory
from .within_groups import group_cumsum, group_quantile, group_topk, group_transform

introduce_to_torch()

__all__ = [
    "Groups",
    "aggregate",
    "at",
    "bins",
    "contiguous",
    "empty_cache",
    "gather",
    "get_num_threads",
    "group_cumsum",
    "group_quantile",
    "group_softmax",
    "group_topk",
    "group_transform",
    "groupby",
    "index_add",
    "index_add_",
    "index_copy",
    "index_copy_",
    "index_fill",
    "index_fill_",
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
