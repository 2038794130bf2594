"""PyTorch's own samples for an op.

`OpInfo.sample_inputs` reads the source of every frame on the stack, which takes several times as
long as our tests of the samples do. So the functions behind it are called directly.
"""

import pytest

torch = pytest.importorskip("torch")
op_db = pytest.importorskip("torch.testing._internal.common_methods_invocations").op_db


def samples(op, dtype, *, reference=False, requires_grad=False):
    """With `reference`, the larger set that some ops have."""
    torch.manual_seed(0)
    generate = (reference and op.reference_inputs_func) or op.sample_inputs_func
    return generate(op, "cpu", dtype, requires_grad)
