"""What differs among the releases of torch that `make torch-versions` runs the tests on."""

import pytest

torch = pytest.importorskip("torch")

HAS_TORCHSCRIPT = hasattr(torch.jit, "script")


def needs_torch(oldest, why):
    if torch.__version__ < oldest:
        pytest.skip(f"before {oldest}, {why}")


def needs_torchscript():
    if not HAS_TORCHSCRIPT:
        pytest.skip("this torch has no TorchScript")


def import_pyg():
    # PyG replaces `torch.index_select`, so other tests' samples must take torch's first.
    pytest.importorskip("torch.testing._internal.common_methods_invocations")
    try:
        return pytest.importorskip("torch_geometric")
    except AttributeError:
        if HAS_TORCHSCRIPT:
            raise
        pytest.skip("this PyG needs TorchScript, which this torch lacks", allow_module_level=True)
