"""NumPy arrays in and out: each op's checks, then one native call.

Every kernel takes the op's name, for its messages, and a `Destination` for its result.
"""

from .aggregation import aggregate, row_dot
from .checks import MAX_DIMS, Array, Destination, as_array, check_out, wrap_dim
from .copying import contiguous, copy_into
from .dlpack import from_capsule, to_capsule
from .dtypes import LITERALS, fit, is_scalar, reducer_named
from .floats import extended_float, float_limits, is_bfloat16, is_half
from .gathering import gather, index_select
from .native import advise_huge_pages
from .overlap import check_target, shares_memory
from .scattering import scatter
from .softmax import group_softmax
from .sorting import SortedIndex, group_count, sort_index, sorted_from_offsets, unsorted
from .threads import get_num_threads, set_num_threads, single_threaded

__all__ = [
    "LITERALS",
    "MAX_DIMS",
    "Array",
    "Destination",
    "SortedIndex",
    "advise_huge_pages",
    "aggregate",
    "as_array",
    "check_out",
    "check_target",
    "contiguous",
    "copy_into",
    "extended_float",
    "fit",
    "float_limits",
    "from_capsule",
    "gather",
    "get_num_threads",
    "group_count",
    "group_softmax",
    "index_select",
    "is_bfloat16",
    "is_half",
    "is_scalar",
    "reducer_named",
    "row_dot",
    "scatter",
    "set_num_threads",
    "shares_memory",
    "single_threaded",
    "sort_index",
    "sorted_from_offsets",
    "to_capsule",
    "unsorted",
    "wrap_dim",
]
