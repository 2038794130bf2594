"""From labels to codes, by the native kernels. All arrays here are 1-D."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ... import _native as native
from ..._errors import ShapeError
from ..._native import reuse
from ..._native.interrupts import stoppable
from ..._rules.dtypes import INT32, INT64, Array, native_order
from ..._rules.index_rule import NOWHERE

# Codes are int32, so there may be this many entries, and as many groups.
MOST_CODES = 2**31 - 1


class Encoded(NamedTuple):
    codes: Array  # each label's rank among the distinct ones, or NOWHERE if it is missing
    examples: Array  # for each code, an entry that has it


def check_entry_count(count: int) -> None:
    if count > MOST_CODES:
        raise ShapeError(f"{count:,} labels are more than the limit of {MOST_CODES:,}")


def _encoded(count: int, kernel: Callable[[Array, Array], int]) -> Encoded:
    check_entry_count(count)
    codes, examples = reuse.empty((count,), INT32), reuse.empty((count,), INT32)
    return Encoded(codes, examples[: stoppable(kernel, codes, examples)].copy())


def encode_array(labels: Array) -> Encoded:
    """Real numbers, times, or strings of a fixed width. NaN and NaT are missing."""
    labels, missing = native_order(labels), None
    if labels.dtype.kind in "SU":
        return _encoded(
            len(labels), lambda to, examples: native.module.encode_strings(to, examples, labels)
        )
    if labels.dtype.kind in "mM":
        labels, missing = labels.view(INT64), np.iinfo(INT64).min
    kernel = partial(native.module.encode_numbers, labels=labels, missing=missing)
    return _encoded(len(labels), kernel)


def encode_codes(codes: Array) -> Encoded:
    """Number the codes that occur anew, with no gaps."""
    return _encoded(
        len(codes), partial(native.module.encode_numbers, labels=codes, missing=NOWHERE)
    )


def encode_arrow(stream: object, count: int) -> Encoded:
    """Strings or bytes, given as a capsule of Arrow's C stream interface."""
    return _encoded(count, lambda to, examples: native.module.encode_arrow(to, examples, stream))


def find_bins(values: Array, edges: Array) -> Array:
    """The dtypes must be among the few that the kernel reads; see csrc/groups/labels.h."""
    check_entry_count(len(values))
    codes = reuse.empty(values.shape, INT32)
    stoppable(native.module.find_bins, codes, values, edges)
    return codes


def combine_codes(rows: Array, height: int, columns: Array, width: int) -> Array:
    """Each entry's cell in a grid, numbered in C order."""
    cells = reuse.empty(rows.shape, INT32 if height * width <= MOST_CODES else INT64)
    rows, columns = (np.ascontiguousarray(codes, INT32) for codes in (rows, columns))
    stoppable(native.module.combine_codes, cells, rows, columns, width)
    return cells
