"""Checking and timing one random call."""

import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ... import _api as ops
from ..._errors import StridewiseError
from ..._frameworks import borrow
from ..._rules.dtypes import Array
from ..jobs import Call
from ..timing import OURS, Outcome, pause
from . import numpy_calls, torch_calls
from .operands import Inputs, build
from .recipes import BY_ELEMENT, Recipe

MOST_ROUNDS = 5
# A turn repeats a call for at least so many seconds.
TURN = 0.002
# A call of so many seconds gains little from warming, so it is not repeated within a turn.
LONG_CALL = 0.005
# A spelling that is so many times slower than the best peer gets no more rounds.
FAR_BEHIND = 2.5
_HALVES = ("float16", "bfloat16")


@dataclass(kw_only=True)
class SweepOutcome(Outcome):
    recipe: Recipe


def _as_tensors(operands: Inputs) -> Inputs:
    from ..peers.torch_peer import to_tensor

    return operands.converted(to_tensor)


def our_call(recipe: Recipe, operands: Inputs) -> Call:
    function = getattr(ops, recipe.op + "_" * recipe.in_place)
    if recipe.op == "contiguous":
        return partial(function, operands.input)
    index = operands.index if recipe.op in BY_ELEMENT else operands.rows
    call = partial(function, operands.input, recipe.dim, index)
    if recipe.op == "scatter_reduce":
        return partial(call, operands.source, recipe.reduce, include_self=recipe.include_self)
    return call if operands.source is None else partial(call, operands.source)


def _peer_calls(recipe: Recipe, operands: Inputs, with_torch: bool) -> dict[str, Call]:
    calls = {f"numpy {name}": call for name, call in numpy_calls.spellings(recipe, operands)}
    if with_torch:
        spellings = torch_calls.spellings(recipe, _as_tensors(operands))
        calls |= {f"torch {name}": call for name, call in spellings}
    return calls


def _restorer(recipe: Recipe, operands: Inputs) -> Callable[[], None]:
    """Undoes a call in place. Everyone writes to the same table, so nobody has a luckier one."""
    if not recipe.in_place:
        return lambda: None
    return partial(np.copyto, operands.input, operands.input.copy("K"))


def _agree(recipe: Recipe, ours: Array, theirs: Array) -> bool:
    if recipe.reduce != "mean" or ours.shape != theirs.shape:
        return bool(np.array_equal(ours, theirs.astype(ours.dtype, copy=False)))
    tolerance = 0.01 if recipe.dtype in _HALVES else 1e-6
    return bool(np.allclose(ours.astype(np.float32), theirs, tolerance, 1e-7))


def _check(recipe: Recipe, operands: Inputs, ours: Call, with_torch: bool) -> None:
    restore = _restorer(recipe, operands)
    expected = borrow(ours()).copy()
    restore()
    if recipe.dtype in _HALVES and recipe.reduce in ("sum", "mean"):
        # Peers may round at every step, which ruins a long sum, so they are checked in float32.
        input, source = operands.input.astype(np.float32), operands.source.astype(np.float32)
        operands = replace(operands, input=input, source=source)
        restore = _restorer(recipe, operands)
    for name, call in _peer_calls(recipe, operands, with_torch).items():
        result = call()
        if not _agree(recipe, expected, borrow(result)):
            raise StridewiseError(f"{recipe.name}: {name} and stridewise give different results")
        restore()


def _turn(call: Call, prepare: Callable[[], None]) -> float:
    """The median of a few calls in a row. The first only warms the caches and wakes the threads."""

    def lap() -> float:
        prepare()
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    if (first := lap()) > LONG_CALL:
        return first
    end = time.perf_counter() + TURN
    laps = [lap()]
    while time.perf_counter() < end:
        laps.append(lap())
    return statistics.median(laps)


def _round(calls: dict[str, Call], prepare: Callable[[], None], seed: int) -> dict[str, float]:
    libraries = list(dict.fromkeys(name.split()[0] for name in calls))
    random.Random(seed).shuffle(libraries)
    times: dict[str, float] = {}
    for library in libraries:
        times |= {n: _turn(call, prepare) for n, call in calls.items() if n.startswith(library)}
        if library != "numpy":  # which has no workers to leave spinning
            pause()
    return times


def time_call(recipe: Recipe, with_torch: bool, rounds: int) -> SweepOutcome:
    operands = build(recipe)
    ours = our_call(recipe, _as_tensors(operands) if recipe.on_torch else operands)
    _check(recipe, operands, ours, with_torch)

    # Repeated in place, a maximum or a minimum would find nothing left to change.
    settles = recipe.reduce in ("amax", "amin") and recipe.include_self
    prepare = _restorer(recipe, operands) if settles else lambda: None
    calls = {OURS: ours} | _peer_calls(recipe, operands, with_torch)
    turns: dict[str, list[float]] = {name: [] for name in calls}
    for done in range(min(rounds, MOST_ROUNDS)):
        for name, seconds in _round(calls, prepare, recipe.number * MOST_ROUNDS + done).items():
            turns[name].append(seconds)
        limit = FAR_BEHIND * min(min(turns[name]) for name in calls if name != OURS)
        calls = {n: call for n, call in calls.items() if n == OURS or min(turns[n]) < limit}
    times = {name: statistics.median(seconds) for name, seconds in turns.items()}
    return SweepOutcome("sweep", recipe.name, times.pop(OURS), times, recipe.nbytes, recipe=recipe)
