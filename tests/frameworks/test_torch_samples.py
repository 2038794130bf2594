"""PyTorch's own samples and error inputs, for each op that we share."""

import pytest

import stridewise as sw
from tests.torch_samples import op_db, samples, torch

NAMES = ["gather", "index_select", "index_add", "index_copy", "index_reduce", "contiguous"]
NAMES += ["scatter", "scatter_add", "scatter_reduce", "index_fill"]
OPS = [pytest.param(op, id=op.full_name) for op in op_db if op.name in NAMES]
HALVES = (torch.float16, torch.bfloat16)


def left_out(sample, dtype):
    """Why a sample does not apply. Each reason is in docs/differences.md."""
    if "memory_format" in sample.kwargs or sample.kwargs.get("reduce") in ("add", "multiply"):
        return "an argument that we leave out"
    if dtype == torch.uint8 and sample.kwargs.get("alpha") == -1:
        return "no silent casts: torch wraps -1 to 255"
    scalar = sample.args[-1] if sample.args else None
    if isinstance(scalar, float) and not (dtype.is_floating_point or dtype.is_complex):
        return "no silent casts: torch truncates 2.5"
    return None


def widened(x):
    return x.float() if isinstance(x, torch.Tensor) and x.dtype in HALVES else x


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", OPS)
def test_samples(op):
    ours, in_place = getattr(sw, op.name), getattr(sw, op.name + "_", None)
    compared = 0
    for dtype in sorted(op.supported_dtypes("cpu") - {torch.complex32}, key=str):
        for sample in samples(op, dtype, reference=True):
            if left_out(sample, dtype):
                continue
            args, kwargs = (sample.input, *sample.args), sample.kwargs
            # Torch rounds half precision after every update, and we only once.
            expected = op(*map(widened, args), **kwargs).to(dtype)
            if op.variant_test_name == "mean" and dtype in (torch.int8, torch.uint8):
                # Torch's sum wraps before it is divided.
                wide = [x.long() if isinstance(x, torch.Tensor) else x for x in args]
                expected = op(*wide, **kwargs).to(dtype)
            torch.testing.assert_close(ours(*args, **kwargs), expected, equal_nan=True)
            if in_place:
                target = sample.input.clone()
                in_place(target, *sample.args, **kwargs)
                torch.testing.assert_close(target, expected, equal_nan=True)
            compared += 1
    assert compared > 10


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", OPS)
def test_sample_gradients(op):
    for sample in samples(op, torch.float64, requires_grad=True):
        if left_out(sample, torch.float64):
            continue
        args = (sample.input, *sample.args)
        assert torch.autograd.gradcheck(
            lambda *args, kwargs=sample.kwargs: getattr(sw, op.name)(*args, **kwargs),
            args,
            fast_mode=True,
        )


@pytest.mark.parametrize("op", [op for op in OPS if op.values[0].error_inputs_func])
def test_error_inputs(op):
    for case in op.error_inputs("cpu"):
        sample = case.sample_input
        args = (sample.input, *sample.args)
        with pytest.raises(case.error_type):
            getattr(sw, op.name)(*args, **sample.kwargs)
