"""NumPy arrays, and everything else that NumPy can read."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import _native as native
from .._errors import DTypeError, StorageError
from .._native import reuse
from .._primitives.primitive import Spec
from .._rules.dtypes import Array
from .._rules.literals import LITERALS, as_array
from .host import Allocator, Host


class NumpyHost(Host):
    name = "NumPy"
    borrow_own = staticmethod(native.module.if_all_numpy)

    def borrow(self, array: Any) -> Array:
        if type(array) is np.ndarray:
            return array
        if isinstance(array, np.ndarray) and isinstance(array, np.ma.MaskedArray):
            raise DTypeError("a masked array would lose its mask; pass its .filled() instead")
        borrowed = as_array("an argument", array)
        if borrowed.dtype == object and not borrowed.ndim:
            raise DTypeError(
                f"expected a number, nested lists or an array, not {type(array).__name__}"
            )
        return borrowed

    def allocator(self, spec: Spec) -> Allocator:
        empty: Callable[[], Array] = partial(np.empty, spec.shape, spec.dtype)
        if spec.nbytes >= reuse.SMALLEST_KEPT:
            empty = partial(reuse.empty, spec.shape, spec.dtype)

        def allocate() -> tuple[Array, Array]:
            array = empty()
            return array, array

        return allocate

    def check_writable(self, array: Any) -> None:
        if isinstance(array, np.ndarray):
            return
        # What NumPy has to convert is a temporary, and a write to it would be lost.
        borrowed = self.borrow(array)
        if isinstance(array, LITERALS) or (
            borrowed.size and not np.may_share_memory(borrowed, self.borrow(array))
        ):
            raise StorageError(f"cannot write into a {type(array).__name__}; pass an array")
