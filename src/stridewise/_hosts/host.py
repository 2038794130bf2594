"""What a kind of array must provide for the ops to work on it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Host:
    """One kind of array: how to borrow its memory and how to allocate more of it."""

    name: str

    def borrow(self, array: Any) -> NDArray[Any]:
        """A NumPy view of the array's own memory, to be dropped when the call ends."""
        raise NotImplementedError

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """A new C-order array of this kind, with any contents."""
        raise NotImplementedError
