"""The public ops on where an array's elements lie."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _kernels
from .._hosts import NUMPY, Algebra, host_of
from .._kernels import Destination, as_array
from .._kernels.dtypes import check_movable
from .entry import entry, operation
from .op import Allocate, Op, run


class Contiguous(Op):
    name = "contiguous"

    def compute(self, destination: Destination, allocate: Allocate, *operands: Any) -> None:
        _kernels.contiguous(self.name, destination, operands[0])

    def on_device(self, *operands: Any, in_place: bool) -> Any:
        return operands[0].contiguous()

    def gradients(
        self, xp: Algebra, grad: Any, wanted: Sequence[bool], *kept: Any
    ) -> Sequence[Any]:
        return (grad,)


@operation
def contiguous(input: Any, *, out: Any = None) -> Any:
    """`input` itself if it is C-contiguous and there is no `out`; otherwise a C-order copy.

    >>> x = np.arange(6).reshape(2, 3)
    >>> sw.contiguous(x) is x
    True
    >>> sw.contiguous(x.T).strides
    (16, 8)
    """
    host = host_of(input)
    if host is NUMPY and not isinstance(input, np.ndarray):
        input = as_array("contiguous", "input", input)
    if out is None and not host.off_cpu(input):
        borrowed = host.footprint(input)
        if borrowed.flags.c_contiguous:
            check_movable("contiguous", borrowed.dtype)
            return input
    return run(Contiguous(), (input,), out)


@entry
def shares_memory(a: Any, b: Any) -> bool:
    """Whether two arrays, of any kinds, have an element's memory in common. The answer is exact.

    >>> x = np.arange(6)
    >>> sw.shares_memory(x, x[3:]), sw.shares_memory(x[::2], x[1::2])
    (True, False)
    """
    return _kernels.shares_memory(host_of(a).footprint(a), host_of(b).footprint(b))
