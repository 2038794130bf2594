"""PyTorch's own samples and error inputs, for every Tensor name that we share."""

import pytest

import stridewise as sw
from tests.tensor.peers import DTYPES, WIDE_UNSIGNED, assert_same, ours, torch
from tests.torch_samples import op_db, samples

METHODS = {"view", "view_as", "expand", "expand_as", "unfold", "contiguous", "resize_", "item"}
METHODS |= {"to", "__getitem__"}
UNSPECIFIED_VALUES = {"empty", "empty_like", "randn", "randint"}
FUNCTIONS = {"permute", "transpose", "t", "T", "squeeze", "unsqueeze", "narrow", "select", "equal"}
FUNCTIONS |= {"as_strided", "reshape", "flatten", "clone", "arange", "zeros", "ones", "full"}
FUNCTIONS |= {"zeros_like", "ones_like", "full_like", *UNSPECIFIED_VALUES}
OPS = [info for info in op_db if info.name in METHODS | FUNCTIONS]

# The exceptions. Each reason is in "Differences from PyTorch" in docs/tensor.md.
# There is no device, autograd or memory format, so samples run without these on both sides.
LEFT_OUT = {"device", "requires_grad", "memory_format"}
# Creation functions have no `out=`, so the error input that passes one is not run.
NO_OUT = "out"


def wraps_around(info, args, kwargs):
    """Torch wraps a negative fill into an unsigned dtype, where we raise."""
    if info.name not in ("full", "full_like"):
        return False
    return ours(kwargs.get("dtype") or args[0].dtype).kind == "u" and args[1] < 0


def oracle(info, args, kwargs):
    """Torch's arange may round twice, so it is asked in float64 and rounded once."""
    result = call(torch, info.name, args, kwargs)
    if info.name == "arange" and result.is_floating_point():
        return torch.arange(*args, **kwargs | {"dtype": torch.float64}).to(result.dtype)
    return result


def has_a_newer_rule(info, args, kwargs):
    """From torch 2.14, arange counts in complex numbers, and an int64 one keeps its arguments'
    fractions. `Tensor` follows 2.13."""
    if info.name != "arange" or torch.__version__ < "2.14":
        return False
    dtype = kwargs.get("dtype") or torch.float32
    has_fractions = any(isinstance(x, float) and x % 1 for x in (*args, *kwargs.values()))
    return dtype.is_complex or (dtype is torch.int64 and has_fractions)


def arguments(info, sample):
    args = [sample.input, *sample.args]
    kwargs = {key: value for key, value in sample.kwargs.items() if key not in LEFT_OUT}
    if info.name == "to":  # (input, [device], dtype or tensor, non_blocking, copy)
        return [args[0], args[-3]], {"copy": args[-1]}
    return args, kwargs


def call(module, name, args, kwargs):
    if name == "T":
        return args[0].T
    if module is sw:
        kwargs = {key: ours(value) for key, value in kwargs.items()}
    return getattr(module.Tensor if name in METHODS else module, name)(*args, **kwargs)


def test_every_shared_name_has_samples():
    assert {info.name for info in OPS} == METHODS | FUNCTIONS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("info", OPS, ids=lambda info: info.full_name)
def test_samples(info):
    dtypes = [getattr(torch, name) for name in DTYPES + WIDE_UNSIGNED]
    ran = 0
    for dtype in (dtype for dtype in dtypes if info.supports_dtype(dtype, "cpu")):
        for sample in samples(info, dtype, reference=dtype == torch.float32):
            args, kwargs = arguments(info, sample)
            # A machine with a GPU gets samples of `to` whose model tensor is there.
            is_on_gpu = any(torch.is_tensor(x) and x.is_cuda for x in args)
            if is_on_gpu or has_a_newer_rule(info, args, kwargs):
                continue
            mine = ours(args)
            if wraps_around(info, args, kwargs):
                with pytest.raises(sw.DTypeError):
                    call(sw, info.name, mine, kwargs)
                continue
            got, expected = call(sw, info.name, mine, kwargs), oracle(info, args, kwargs)
            ran += 1
            if not torch.is_tensor(expected):
                assert (got, type(got)) == (expected, type(expected))
                continue
            values = info.name not in UNSPECIFIED_VALUES
            assert_same(got, expected, values=values, layout=info.name != "__getitem__")
            if torch.is_tensor(args[0]):
                shared = expected.untyped_storage() is args[0].untyped_storage()
                assert (got.storage() is mine[0].storage()) == shared
    assert ran


@pytest.mark.parametrize(
    "info", [info for info in OPS if info.error_inputs_func], ids=lambda info: info.full_name
)
def test_error_inputs(info):
    for case in info.error_inputs("cpu"):
        args, kwargs = arguments(info, case.sample_input)
        if NO_OUT not in kwargs:
            mine = ours(args)
            with pytest.raises(case.error_type) as caught:
                call(sw, info.name, mine, kwargs)
            assert isinstance(caught.value, sw.StridewiseError)
