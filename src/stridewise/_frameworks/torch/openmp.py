"""Running the kernels on torch's own threads.

After each of its ops, torch's workers spin for some milliseconds, and ours would compete with them
for the same cores. Its `parallel_for` is part of its stable C interface, and is found at run time.
"""

import ctypes

from ..._system import was_forked
from . import private


def _address_of_parallel_for() -> int:
    function = getattr(ctypes.CDLL(private.library_path()), "torch_parallel_for", None)
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0


# 0 leaves the work to our own pool. OpenMP hangs in a child whose parent has used it, and a later
# fork is seen by the pool itself.
PARALLEL_FOR = 0 if was_forked() else _address_of_parallel_for()
