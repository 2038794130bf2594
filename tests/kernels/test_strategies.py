"""Which strategy a reduction takes, and how much work it does."""

import numpy as np
import pytest

import stridewise as sw
from tests.machines import BUILDS, machine, tally


def ones(*shape):
    return np.ones(shape, np.float32)


def spread(limit, *shape):
    return np.random.default_rng(0).integers(limit, size=shape)


STRATEGIES = {
    "serial": lambda: sw.index_add(ones(10, 4), 0, spread(10, 50), ones(50, 4)),
    "buckets": lambda: sw.index_add(ones(30_000, 64), 0, spread(30_000, 9000), ones(9000, 64)),
    "sorted": lambda: sw.aggregate(ones(50, 64), sw.Groups(spread(10, 50))),
    "strips": lambda: sw.scatter_add(ones(10, 64), 0, spread(10, 50, 64), ones(50, 64)),
}


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_is_reached(build, strategy):
    with machine(build, 2), tally() as seen:
        STRATEGIES[strategy]()
    assert seen.keys() & STRATEGIES.keys() == {strategy}


def test_nothing_is_counted_unless_a_test_asks():
    STRATEGIES["serial"]()
    assert not any(sw._native.module.swap_tally(False))
