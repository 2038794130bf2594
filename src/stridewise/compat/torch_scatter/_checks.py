"""The checks on arguments that the scatter, segment and gather functions share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ... import _api as ops
from ..._errors import (
    ArgumentError,
    DTypeError,
    IndexRangeError,
    OutOfRange,
    ShapeError,
    StorageError,
)
from ..._frameworks.torch import private
from ..._frameworks.torch.tensors import numpy_dtype
from ..._primitives.primitive import Spec, check_out
from ..._rules.shapes import replaced

SEGMENT_REDUCERS = ("sum", "add", "mean", "min", "max")


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise DTypeError(f"{name} must be a torch tensor, not {type(value).__name__}")


def check_operands(src: Tensor, name: str, index: Tensor) -> None:
    check_tensor("src", src)
    check_tensor(name, index)
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise DTypeError(f"{name} must hold integers, not {index.dtype}")
    if not src.ndim:
        raise ShapeError("src must have at least one dim")
    if index.ndim > src.ndim:
        raise ShapeError(f"{name} has {index.ndim} dims but src has only {src.ndim}")


def segment_dim(src: Tensor, name: str, index: Tensor) -> int:
    """Segments lie along their index's last dim, and its leading dims expand to `src`'s."""
    check_operands(src, name, index)
    if not index.ndim:
        raise ShapeError(f"{name} must have at least one dim")
    check_expands(name, index, index.shape[:-1], src)
    return int(index.ndim) - 1


def check_expands(name: str, index: Tensor, sizes: Sequence[int], src: Tensor) -> None:
    for dim, (size, full) in enumerate(zip(sizes, src.shape, strict=False)):
        if size not in (1, full):
            raise ShapeError(
                f"{name} of shape {tuple(index.shape)} does not expand to src of shape "
                f"{tuple(src.shape)}: it has {size} along dim {dim}, not {full} or 1"
            )


def check_floats(src: Tensor) -> None:
    if not src.is_floating_point():
        # A ValueError, since that is what code written for torch_scatter catches.
        raise ArgumentError(f"src must hold floats, not {src.dtype}")


def check_reduce(reduce: str, known: Sequence[str]) -> None:
    if reduce not in known:
        raise ArgumentError(f"reduce must be one of {', '.join(known)}, not {reduce!r}")


def is_readable(tensor: Tensor) -> bool:
    return not tensor.is_meta and not private.hides_values(tensor)


def first_true(mask: Tensor) -> tuple[int, ...] | None:
    if not is_readable(mask) or not mask.any():
        return None
    return tuple(mask.nonzero()[0].tolist())


def in_range(index: Tensor, dim: int, size: int) -> Tensor:
    """The index itself, or an error. In a graph, that has to come from an op."""
    if not is_readable(index):
        numbers = torch.arange(size, device=index.device)
        return ops.index_select(numbers, 0, index.reshape(-1)).reshape(index.shape)
    if (at := first_true((index < 0) | (index >= size))) is not None:
        raise IndexRangeError(OutOfRange("index", at, int(index[at]), dim, size))
    return index


def checked_length(out: Tensor, src: Tensor, dim: int, length: int | None = None) -> int:
    """`out`'s length along `dim`, once it is known to be writable and otherwise like `src`."""
    check_tensor("out", out)
    if out.ndim != src.ndim:
        raise ShapeError(f"out has {out.ndim} dims but src has {src.ndim}")
    length = out.shape[dim] if length is None else length
    result = Spec(replaced(src.shape, dim, length), numpy_dtype(src.dtype))
    check_out(Spec(tuple(out.shape), numpy_dtype(out.dtype)), result)
    if out.device != src.device:
        raise ArgumentError(f"out is on {out.device} but src is on {src.device}")
    # Torch refuses this too, but only after it has written.
    if out.is_inference() and not torch.is_inference_mode_enabled():
        raise StorageError("out is an inference tensor, read-only outside inference mode")
    return length
