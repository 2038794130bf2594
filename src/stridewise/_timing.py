"""Stopwatches for timing code by hand."""

from itertools import accumulate
from time import perf_counter
from typing import Self

from ._errors import StridewiseError


class Timer:
    """A stopwatch that starts at once and keeps its laps. It uses `time.perf_counter`.

    >>> timer = sw.Timer()
    >>> lap = timer.stop()
    >>> timer.times == [lap]
    True

    Attributes:
        times: The laps, in seconds.
    """

    __module__ = "stridewise"

    def __init__(self) -> None:
        self.times: list[float] = []
        self.start()

    def start(self) -> None:
        """Begin a lap now.

        >>> timer = sw.Timer()
        >>> timer.start()
        >>> timer.times
        []
        """
        self._started = perf_counter()

    def stop(self) -> float:
        """Record the time since the last start, and return it.

        >>> sw.Timer().stop() >= 0
        True
        """
        self.times.append(perf_counter() - self._started)
        return self.times[-1]

    def avg(self) -> float:
        """The mean lap.

        >>> timer = sw.Timer()
        >>> timer.times = [1.0, 2.0]
        >>> timer.avg()
        1.5
        """
        if not self.times:
            raise StridewiseError("Timer.avg: there are no laps yet. Call stop() to record one.")
        return self.sum() / len(self.times)

    def sum(self) -> float:
        """The total of the laps.

        >>> timer = sw.Timer()
        >>> timer.times = [1.0, 2.0]
        >>> timer.sum()
        3.0
        """
        return sum(self.times, 0.0)

    def cumsum(self) -> list[float]:
        """The running total after each lap.

        >>> timer = sw.Timer()
        >>> timer.times = [1.0, 2.0]
        >>> timer.cumsum()
        [1.0, 3.0]
        """
        return list(accumulate(self.times))


class Benchmark:
    """Time a `with` block and print the result, as in `Done: 0.0123 sec`.

    >>> with sw.Benchmark("Sorting") as b:
    ...     _ = sorted(range(1000))
    Sorting: ... sec
    >>> b.timer.times == [b.elapsed]
    True

    Attributes:
        description: What is printed before the time.
        timer: The `Timer`, with a lap for each time that the block ran.
        elapsed: The last lap, in seconds.
    """

    __module__ = "stridewise"

    def __init__(self, description: str = "Done") -> None:
        self.description = description
        self.timer = Timer()
        self.elapsed = 0.0

    def __enter__(self) -> Self:
        self.timer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.elapsed = self.timer.stop()
        print(f"{self.description}: {self.elapsed:.4f} sec")
