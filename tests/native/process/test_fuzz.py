"""The stateful runs in `fuzz/`. `make fuzz` gives them FUZZ_SECONDS, fresh seeds and sanitizers."""

import os
import time

from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.native.process.fuzz.aliasing import Aliasing
from tests.native.process.fuzz.reuse import Reuse
from tests.native.process.fuzz.statistics import Statistics


def fuzz(machine, share_of_time, examples):
    seconds = float(os.environ.get("FUZZ_SECONDS", 0)) * share_of_time
    chosen = settings(max_examples=examples, stateful_step_count=30, derandomize=not seconds)
    deadline = time.monotonic() + seconds
    run_state_machine_as_test(machine, settings=chosen)
    while time.monotonic() < deadline:
        run_state_machine_as_test(machine, settings=chosen)


def test_aliasing():
    fuzz(Aliasing, 0.45, examples=100)


def test_statistics():
    fuzz(Statistics, 0.4, examples=15)


def test_reuse():
    fuzz(Reuse, 0.15, examples=8)
    assert Reuse.reuses
