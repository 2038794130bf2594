"""NumPy itself, with its gathers, scatters and strided copies on our kernels.

Change `import numpy as np` to `import stridewise.compat.numpy as np`. A call that we cannot serve
with NumPy's exact result, or that is too small to gain, goes to NumPy, and so does a bad one: its
exception is NumPy's own. Nothing in NumPy is patched.

>>> import stridewise.compat.numpy as np
>>> counts = np.zeros(3)
>>> np.add.at(counts, [0, -1, -1], 1)
>>> counts
array([1., 0., 2.])
"""

import typing as _typing

import numpy as _numpy

if _typing.TYPE_CHECKING:  # every name has NumPy's own signature
    from numpy import *  # noqa: F403
else:
    from ._functions import (  # noqa: F401
        ascontiguousarray,
        bincount,
        put_along_axis,
        take,
        take_along_axis,
    )
    from ._ufuncs import add, fmax, fmin, maximum, minimum, multiply, subtract  # noqa: F401

    __all__ = list(_numpy.__all__)

    def __getattr__(name: str) -> object:
        value = globals()[name] = getattr(_numpy, name)
        return value

    def __dir__() -> list[str]:
        return dir(_numpy)
