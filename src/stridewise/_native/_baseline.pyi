"""The compiled module, of which `_avx2` is a second build. csrc/ says what each kernel computes.

A kernel writes into its first argument, and raises IndexError on a bad index. An entry whose index
equals `ignored` takes no part.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from .._rules.dtypes import Array, DType

_T = TypeVar("_T")

# The members of the C++ enums, by name.
reducers: dict[str, int]
statistics: dict[str, int]
missing: dict[str, int]
softmax_steps: dict[str, int]
opcodes: dict[str, int]
sinks: dict[str, int]
events: dict[str, int]

def copy(target: Array, source: Array, /) -> None: ...
def convert(target: Array, source: Array, /) -> None: ...
def gather(
    out: Array,
    input: Array,
    dim: int,
    index: Array,
    *,
    ignored: int | None = ...,
    fill: Array | None = ...,
) -> None: ...
def reduce(
    target: Array,
    dim: int,
    index: Array,
    source: Array,
    *,
    reducer: int,
    include_self: bool = ...,
    start: Array | None = ...,
    weight: Array | None = ...,
    ignored: int | None = ...,
    ignored_take: int | None = ...,
    take: Array | None = ...,
    offsets: Array | None = ...,
    order: Array | None = ...,
    sorted_take: Array | None = ...,
    arg: Array | None = ...,
    sorted_weight: Array | None = ...,
) -> bool:
    """Returns whether a mean met a large group."""

def call_in_interrupt_scope(function: Callable[[], _T], stops: bool, /) -> _T: ...
def summarise(
    outputs: list[tuple[int, Array]],
    dim: int,
    index: Array,
    source: Array,
    *,
    like: Array,
    take: Array | None = ...,
    weight: Array | None = ...,
    mask: Array | None = ...,
    start: Array | None = ...,
    ignored: int | None = ...,
    ignored_take: int | None = ...,
    missing: int = ...,
    correction: float = ...,
    most_serial: int = ...,
    fills_with_zero: bool = ...,
    source_is_swapped: bool = ...,
) -> None:
    """Each output is a statistic and its array. The terms are read in the dtype of `like`."""

def evaluate(
    target: Array,
    instructions: list[tuple[int, int, tuple[int, ...], tuple[int, ...], float]],
    inputs: list[tuple[Array, Array | None]],
    *,
    rows: int,
    in_double: bool,
    sink: int,
    offsets: Array | None = ...,
) -> None:
    """An instruction is an opcode, a width, operands, sizes and a scalar. An input is a table and
    its index."""

def quantiles(
    out: Array,
    grouped: object,
    qs: Sequence[float],
    *,
    counts: Array | None = ...,
    arg: Array | None = ...,
    shares: Array | None = ...,
) -> None:
    """Here and in the next three, `grouped` is a `Grouped` of _backends/cpu/grouped.py."""

def count_distinct(out: Array, grouped: object, /) -> None: ...
def top_entries(out: Array, grouped: object, *, largest: bool) -> None: ...
def cumulative_sums(
    out: Array, grouped: object, *, totals: Array, fill: Array
) -> tuple[bool, bool]:
    """Returns whether a value was left out, and whether a sum overflowed."""

def encode_numbers(
    codes: Array, examples: Array, labels: Array, *, missing: int | None = ...
) -> int:
    """Like the next two, returns the number of distinct labels."""

def encode_strings(codes: Array, examples: Array, labels: Array, /) -> int: ...
def encode_arrow(codes: Array, examples: Array, stream: object, /) -> int: ...
def find_bins(codes: Array, values: Array, edges: Array, /) -> None: ...
def combine_codes(cells: Array, rows: Array, columns: Array, width: int, /) -> None: ...
def row_dot(
    out: Array,
    dim: int,
    left: Array,
    lefts: Array,
    right: Array,
    rights: Array,
    *,
    left_ignored: int | None = ...,
    right_ignored: int | None = ...,
) -> None: ...
def softmax_step(
    out: Array, scores: Array, table: Array, index: Array, *, step: int, ignored: int | None = ...
) -> None: ...
def last_entry(
    out: Array, index: Array, dim: int, *, slots: int, ignored: int | None = ...
) -> None: ...
def flatten_indices(
    out: Array,
    indices: list[Array],
    *,
    sizes: Sequence[int],
    steps: Sequence[int],
    ignored: Sequence[int | None],
    first: int,
) -> None: ...
def sort_index(
    index: Array, offsets: Array, order: Array, *, ignored: int | None = ...
) -> None: ...
def check_index(
    index: Array, limit: int, *, wraps: bool = ..., ignored: int | None = ...
) -> None: ...
def same_index(copy: Array, index: Array, /) -> bool: ...
def same_bytes(left: Array, right: Array, /) -> bool: ...

# The steps that every call takes.
def if_all_numpy(operands: tuple[Any, ...], /) -> Sequence[Array | None] | None: ...
def signature(
    primitive: object, framework: object, operands: Sequence[Any], target: Any, /
) -> bytes: ...
def stands_apart(target: Array, operands: Sequence[Any], but_first: bool, /) -> bool: ...

# DLPack and torch.
def from_capsule(capsule: object, dtypes: Mapping[int, DType], end: int, /) -> Array: ...
def is_versioned(capsule: object, /) -> bool: ...
def mark_bfloat16(capsule: object, /) -> None: ...
def connect_torch(
    plain_types: tuple[type, ...],
    storage_type: type,
    interceptors: tuple[Callable[[], object], ...],
    grad_enabled: Callable[[], bool],
    empty: Callable[..., object],
    dtypes: Mapping[int, DType],
    /,
) -> bool: ...
def borrow_tensors(operands: tuple[Any, ...], /) -> Sequence[Any] | None: ...
def tracked_tensors(operands: tuple[Any, ...], /) -> tuple[bool, ...]: ...
def allocate_tensor(
    shape: Sequence[int], strides: Sequence[int], dtype: object, /
) -> tuple[Any, Array]: ...

# Memory that is kept for reuse. Each setter returns the earlier setting.
block_handler: object
smallest_kept_block: int

def swap_handler(handler: object, /) -> object: ...
def keeps(nbytes: int, /) -> bool: ...
def set_keep_limit(nbytes: int, /) -> int: ...
def set_keeping_off(off: bool, /) -> bool: ...
def give_back_idle_blocks() -> None: ...
def idle_bytes() -> int: ...
def reserve(address: int, nbytes: int, /) -> bool: ...
def unreserve(address: int, nbytes: int, /) -> None: ...
def advise_huge_pages(fresh: Array, /) -> None: ...

# Threads, and the processor.
def set_threads(count: int, /) -> None: ...
def get_threads() -> int: ...
def set_single_threaded(single: bool, /) -> bool: ...
def borrow_threads(parallel_for: int, count: int, /) -> tuple[int, int]: ...
def usable_cpus() -> int: ...
def has_avx2() -> bool: ...

# For tests.
def swap_tally(on: bool, /) -> list[int]: ...
def swap_sizes(grain: int, cache: int, shared_cache: int, /) -> tuple[int, int, int]: ...
