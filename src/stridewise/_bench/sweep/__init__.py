"""Seeded random calls that nobody chose, beside the best of NumPy and torch.

A case's name starts with its number. `build(draw(number))` makes its arrays again, and
`time_call(draw(number), with_torch=True, rounds=5)` times it alone.
"""

from dataclasses import replace
from functools import partial

from ..timing import Cases
from .contest import time_call
from .operands import build
from .recipes import LARGEST, draw

__all__ = ["build", "draw", "sweep_cases", "time_call"]

CALLS, QUICK_CALLS = 360, 48
QUICK_LARGEST = LARGEST // 25


def sweep_cases(with_torch: bool, quick: bool, seed: int) -> Cases:
    recipes = [draw(number) for number in range(seed * CALLS, (seed + 1) * CALLS)]
    if quick:
        recipes = [recipe for recipe in recipes if recipe.nbytes <= QUICK_LARGEST][:QUICK_CALLS]
    if not with_torch:
        recipes = [replace(recipe, on_torch=False) for recipe in recipes]
    for recipe in recipes:
        yield "sweep", recipe.name, partial(time_call, recipe, with_torch)
