import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests import machines

# Torch's idle threads spin by default, and would take the cores from the other workers' tests.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The benchmark's tests are the longest. If they came last, the other workers would wait."""
    items.sort(key=lambda item: item.path.parent.name != "bench")


def pytest_collection_finish():
    """The frameworks are imported by now. Without this, each full collection scans them again."""
    gc.freeze()


@pytest.fixture(
    params=[(build, threads) for build in machines.BUILDS for threads in machines.THREADS],
    ids=lambda param: f"{param[0]}-{param[1]}",
)
def each_machine(request):
    """Each build of the kernels at each thread count, with the real cache sizes."""
    with machines.machine(*request.param):
        yield
