"""Running the kernels on torch's own threads.

After each of its ops, torch's workers spin for some milliseconds, and ours would compete with them
for the same cores. Its `parallel_for` is part of its stable C interface, and is found at run time.
"""

import ctypes
from contextlib import suppress
from pathlib import Path

from . import private

# In the flags of /proc/self/stat: the process was forked, and has not run a new program since.
_FORKED_WITHOUT_EXEC = 0x40
_FLAGS_AFTER_NAME = 6


def _was_forked() -> bool:
    """OpenMP hangs in a child whose parent has used it. A later fork is seen by the pool itself."""
    with suppress(OSError):
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        return bool(int(fields[_FLAGS_AFTER_NAME]) & _FORKED_WITHOUT_EXEC)
    return False


def _address_of_parallel_for() -> int:
    function = getattr(ctypes.CDLL(private.library_path()), "torch_parallel_for", None)
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0


# 0 leaves the work to our own pool.
PARALLEL_FOR = 0 if _was_forked() else _address_of_parallel_for()
