"""The public ops on where an array's elements lie."""

from typing import Any, cast

import numpy as np

from .._backends.cpu import overlap
from .._dispatch import run
from .._frameworks import NUMPY, framework_of
from .._primitives.copy import COPY
from .._rules.dtypes import check_movable
from .._rules.literals import as_array
from .entry_points import operation, public_op
from .types import ArrayLike


@operation(COPY)
def contiguous(input: ArrayLike, *, out: ArrayLike | None = None) -> Any:
    """`input` itself if it is C-contiguous and there is no `out`; otherwise a C-order copy.

    >>> x = np.arange(6).reshape(2, 3)
    >>> sw.contiguous(x) is x
    True
    >>> sw.contiguous(x.T).strides
    (16, 8)
    """
    framework = framework_of(input)
    if framework is NUMPY and not isinstance(input, np.ndarray):
        input = as_array("input", input)
    if out is None and framework.is_opaque(input):
        if cast(Any, input).is_contiguous():
            return input
    elif out is None:
        borrowed = framework.footprint(input)
        if borrowed.flags.c_contiguous:
            check_movable(borrowed.dtype)
            return input
    return run(COPY, (input,), out)


@public_op(None)
def shares_memory(a: ArrayLike, b: ArrayLike) -> bool:
    """Whether two arrays, of any kinds, have an element's memory in common. The answer is exact.

    >>> x = np.arange(6)
    >>> sw.shares_memory(x, x[3:]), sw.shares_memory(x[::2], x[1::2])
    (True, False)
    """
    return overlap.shares_memory(framework_of(a).footprint(a), framework_of(b).footprint(b))
