"""`stridewise demo`: four small examples drawn, then three ops at real size beside NumPy."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import stridewise as sw

from . import programs
from .examples import EXAMPLES

MOST_RUNS = 5
ENOUGH_SECONDS = 0.5

Array = NDArray[Any]


class Race(NamedTuple):
    title: str
    ours: Callable[[], Array]
    peer: str
    theirs: Callable[[], Array]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    console = Console(markup=False, highlight=False)
    for name, example in EXAMPLES.items():
        console.print(f"== {example.title} ==\n", style="bold")
        namespace: dict[str, Any] = {"__name__": name}
        console.print(sw.explain(exec, programs.compile_text(example.drawn, name), namespace))
        print()
        if example.afterwards:
            exec(example.afterwards, namespace)
            print()

    console.print(f"== At real size: float32, threads: {sw.get_num_threads()} ==", style="bold")
    all_equal = True
    for race in _races():
        (ours, our_time), (theirs, their_time) = _timed(race.ours), _timed(race.theirs)
        equal = np.array_equal(ours, theirs)
        all_equal &= equal
        print(f"\n{race.title}: {'equal to NumPy' if equal else 'DIFFERS FROM NUMPY'}")
        print(
            f"  {'stridewise':<22}{our_time * 1e3:8.1f} ms  {their_time / our_time:5.1f}x as fast"
        )
        print(f"  {race.peer:<22}{their_time * 1e3:8.1f} ms", flush=True)
    print("\nNext, on your own code: stridewise explain your_script.py")
    return 0 if all_equal else 1


def _timed(work: Callable[[], Array]) -> tuple[Array, float]:
    """The result, and the best time of a few runs."""
    timer = sw.Timer()
    while True:
        timer.start()
        result = work()
        timer.stop()
        if len(timer.times) == MOST_RUNS or timer.sum() > ENOUGH_SECONDS:
            return result, min(timer.times)
        del result


def _races() -> Iterator[Race]:
    """Yields the races one at a time, so that only one race's arrays are in memory."""
    for make in (_index_add, _gather, _transposed_copy):
        yield make(np.random.default_rng(0))


def _index_add(random: "np.random.Generator") -> Race:
    source = random.random((1_000_000, 64), np.float32)
    target, index = np.zeros((100_000, 64), np.float32), random.integers(100_000, size=len(source))

    def add_at() -> Array:
        result = target.copy()
        np.add.at(result, index, source)
        return result

    title = "index_add of 1,000,000 rows of 64 into 100,000"
    return Race(title, lambda: sw.index_add(target, 0, index, source), "np.add.at", add_at)


def _gather(random: "np.random.Generator") -> Race:
    x, index = random.random((2048, 4096), np.float32), random.integers(2048, size=(2048, 4096))
    return Race(
        "gather along dim 0 of [2048, 4096]",
        lambda: sw.gather(x, 0, index),
        "np.take_along_axis",
        lambda: np.take_along_axis(x, index, 0),
    )


def _transposed_copy(random: "np.random.Generator") -> Race:
    turned = random.random((4096, 4096), np.float32).T
    return Race(
        "transposed copy of [4096, 4096]",
        lambda: sw.contiguous(turned),
        "np.ascontiguousarray",
        lambda: np.ascontiguousarray(turned),
    )
