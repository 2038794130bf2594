"""The limits that Linux's control groups put on the process, as a container's do."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

MEMBERSHIP, ROOT = "/proc/self/cgroup", "/sys/fs/cgroup"


def _read(path: object) -> str:
    """The file's text, or "" if it cannot be read."""
    with suppress(OSError), open(str(path), encoding="utf-8", errors="surrogateescape") as file:
        return file.read()
    return ""


def _numbers(controller: str, *names: str) -> Iterator[list[int]]:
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
    """Each limit on the process's memory, in bytes."""
    found = _numbers("memory", "memory.max", "memory.limit_in_bytes")
    return [limit for limit, *_ in found]


def cpu_limits() -> list[int]:
    """How many threads each quota of CPU time keeps busy, rounded up."""
    found = _numbers("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [math.ceil(numbers[0] / numbers[1]) for numbers in found if len(numbers) == 2]
