"""NumPy arrays, and everything else that NumPy can read."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .. import _native as native
from .._errors import StorageError
from .._native import reuse
from .._primitives.primitive import Spec
from .._rules.dtypes import Array
from .._rules.literals import LITERALS, as_array
from .._rules.rich_arrays import is_masked_array
from .framework import Allocator, Framework


class NumpyFramework(Framework):
    name = "NumPy"
    borrow_own = staticmethod(native.module.if_all_numpy)

    def borrow(self, array: Any) -> Array:
        return array if type(array) is np.ndarray else as_array("an argument", array)

    def footprint(self, array: Any) -> Array:
        if type(array) is np.ndarray:
            return array
        # Where its elements lie does not depend on what they mean, such as their unit.
        if hasattr(type(array), "__array__") and not is_masked_array(array):
            with suppress(TypeError, ValueError, RuntimeError):
                return np.asarray(array)
        return self.borrow(array)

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
        kind, pandas = type(array).__name__, sys.modules.get("pandas")
        # A pandas Index lends its memory as writable, but a write would leave its hash table stale.
        if isinstance(array, getattr(pandas, "Index", ())):
            raise StorageError(
                f"cannot write into a pandas {kind}, which is immutable; pass its "
                ".to_numpy(copy=True)"
            )
        # What NumPy has to convert is a temporary, and a write to it would be lost.
        borrowed = self.borrow(array)
        if isinstance(array, LITERALS) or (
            borrowed.size and not np.may_share_memory(borrowed, self.borrow(array))
        ):
            raise StorageError(f"cannot write into a {kind}; pass an array")
        if not borrowed.flags.writeable:
            raise StorageError(
                f"cannot write into a {kind}, whose memory is read-only; pass a copy, np.array() "
                "of it, or use the form that returns a new array"
            )
