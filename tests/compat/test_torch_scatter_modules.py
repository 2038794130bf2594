"""Programs import from torch_scatter's submodules too."""

from importlib import import_module

import pytest

import stridewise as sw

torch = pytest.importorskip("torch")
PACKAGE = "stridewise.compat.torch_scatter"
ts = import_module(PACKAGE)

SEGMENTS = ["gather", "segment", *(f"segment_{r}" for r in ("add", "sum", "mean", "min", "max"))]
SUBMODULES = {
    "scatter": ["scatter", *(f"scatter_{r}" for r in ("add", "sum", "mul", "mean", "min", "max"))],
    "segment_coo": [f"{name}_coo" for name in SEGMENTS],
    "segment_csr": [f"{name}_csr" for name in SEGMENTS],
    "composite": ["scatter_softmax", "scatter_log_softmax", "scatter_logsumexp", "scatter_std"],
    "composite.softmax": ["scatter_softmax", "scatter_log_softmax"],
    "composite.logsumexp": ["scatter_logsumexp"],
    "composite.std": ["scatter_std"],
}


@pytest.mark.parametrize("submodule", SUBMODULES)
def test_a_submodule_has_the_packages_functions_and_hides_none(submodule):
    module = import_module(f"{PACKAGE}.{submodule}")
    for name in SUBMODULES[submodule]:
        assert getattr(module, name) is getattr(ts, name)
    assert all(callable(getattr(ts, name)) for name in ts.__all__)


@pytest.mark.parametrize(("shape", "dim"), [((3,), 1), ((4,), -1), ((2, 3), 1), ((1, 3, 4), 0)])
def test_broadcast_expands_an_index_as_scatter_does(shape, dim):
    src, index = torch.arange(24.0).view(2, 3, 4), torch.randint(2, shape)
    expected = ts.scatter_sum(src, index, dim, dim_size=2)
    expanded = ts.utils.broadcast(index, src, dim)
    assert expanded.shape == src.shape and expanded.data_ptr() == index.data_ptr()
    assert torch.equal(torch.zeros_like(expected).scatter_add_(dim, expanded, src), expected)


def test_broadcast_names_the_shapes_that_do_not_fit():
    with pytest.raises(sw.ShapeError, match=r"broadcast: src of shape \(3,\) .* to \(2, 3\)"):
        ts.utils.broadcast(torch.arange(3), torch.ones(2, 3), 0)
