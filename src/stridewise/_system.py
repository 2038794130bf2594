"""All that differs between Linux, macOS and Windows. csrc/system.h has the same job in C++."""

import ctypes
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# Where Linux lists the process's control groups, by which a container sets its limits.
MEMBERSHIP, ROOT = "/proc/self/cgroup", "/sys/fs/cgroup"

# On Windows a backslash is part of a path.
SHELL_ESCAPE = "" if sys.platform == "win32" else "\\"

# In the flags of /proc/self/stat: the process was forked, and has not run a new program since.
_FORKED_WITHOUT_EXEC = 0x40
_FLAGS_AFTER_NAME = 6


def _read(path: object) -> str:
    """The file's text, or "" if it cannot be read."""
    with suppress(OSError), open(str(path), encoding="utf-8", errors="surrogateescape") as file:
        return file.read()
    return ""


def _cgroup_numbers(controller: str, *names: str) -> Iterator[list[int]]:
    """What these files hold together, in each group of the process and in each of its parents.
    A group with no limit holds "max" or -1, and is left out."""
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):  # version 2 lists none
            continue
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            texts = (_read(PurePosixPath(ROOT, controllers, folder, name)) for name in names)
            words = " ".join(texts).split()
            if words and all(word.isdecimal() for word in words):
                yield [int(word) for word in words]


def memory_limits() -> list[int]:
    """Each control group's limit on the process's memory, in bytes."""
    found = _cgroup_numbers("memory", "memory.max", "memory.limit_in_bytes")
    return [limit for limit, *_ in found]


def cpu_limits() -> list[int]:
    """How many threads each quota of CPU time keeps busy, rounded up."""
    found = _cgroup_numbers("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [math.ceil(numbers[0] / numbers[1]) for numbers in found if len(numbers) == 2]


def usable_memory() -> int:
    """The machine's memory in bytes, or less if the process may not have it all."""
    if sys.platform == "win32":
        # A MEMORYSTATUSEX, as 64-bit words. It starts with its own size, and then the total.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    import resource

    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(
        [physical, *(cap for cap in caps if cap != resource.RLIM_INFINITY), *memory_limits()]
    )


def after_fork(in_child: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=in_child)


def was_forked() -> bool:
    """Whether this process is a fork of another. Only Linux says."""
    fields = _read("/proc/self/stat").rpartition(")")[2].split()
    return bool(fields and int(fields[_FLAGS_AFTER_NAME]) & _FORKED_WITHOUT_EXEC)


def keep_to_cpus(count: int) -> None:
    """Confine this thread, and those that it starts, to so many CPUs. Only Linux can."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def _resident(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", _read("/proc/self/status"))[0]) * 1024


def reset_peak_resident() -> int | None:
    """Start measuring resident memory anew. Returns the bytes in use, or None if the system cannot
    measure it, which only Linux with glibc can."""
    if sys.platform != "linux":
        return None
    try:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5", encoding="utf-8")
    except (AttributeError, OSError):
        return None
    return _resident("VmRSS")


def peak_resident() -> int:
    return _resident("VmHWM")
