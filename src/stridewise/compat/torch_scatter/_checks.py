"""The checks on arguments that the scatter, segment and gather functions share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._errors import ArgumentError, DTypeError, ShapeError, StorageError
from ..._kernels.checks import along, check_out
from ..._kernels.indices import index_error

SEGMENT_REDUCERS = ("sum", "add", "mean", "min", "max")


def check_tensor(op: str, name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise DTypeError(f"{op}: {name} must be a torch tensor, not {type(value).__name__}")


def check_operands(op: str, src: Tensor, name: str, index: Tensor) -> None:
    check_tensor(op, "src", src)
    check_tensor(op, name, index)
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise DTypeError(f"{op}: {name} must hold integers, not {index.dtype}")
    if not src.ndim:
        raise ShapeError(f"{op}: src must have at least one dim")
    if index.ndim > src.ndim:
        raise ShapeError(f"{op}: {name} has {index.ndim} dims but src has only {src.ndim}")


def segment_dim(op: str, src: Tensor, name: str, index: Tensor) -> int:
    """Segments lie along their index's last dim, and its leading dims expand to `src`'s."""
    check_operands(op, src, name, index)
    if not index.ndim:
        raise ShapeError(f"{op}: {name} must have at least one dim")
    check_expands(op, name, index, index.shape[:-1], src)
    return int(index.ndim) - 1


def check_expands(op: str, name: str, index: Tensor, sizes: Sequence[int], src: Tensor) -> None:
    for dim, (size, full) in enumerate(zip(sizes, src.shape, strict=False)):
        if size not in (1, full):
            raise ShapeError(
                f"{op}: {name} of shape {tuple(index.shape)} does not expand to src of shape "
                f"{tuple(src.shape)}: it has {size} along dim {dim}, not {full} or 1"
            )


def check_floats(op: str, src: Tensor) -> None:
    if not src.is_floating_point():
        # A ValueError, since that is what code written for torch_scatter catches.
        raise ArgumentError(f"{op}: src must hold floats, not {src.dtype}")


def check_reduce(op: str, reduce: str, known: Sequence[str]) -> None:
    if reduce not in known:
        raise ArgumentError(f"{op}: reduce must be one of {', '.join(known)}, not {reduce!r}")


def first_true(mask: Tensor) -> tuple[int, ...] | None:
    """A meta tensor has no values, and so none that are wrong."""
    if mask.is_meta or not mask.any():
        return None
    return tuple(mask.nonzero()[0].tolist())


def check_range(op: str, index: Tensor, dim: int, size: int) -> None:
    if (at := first_true((index < 0) | (index >= size))) is not None:
        raise index_error(op, "index", at, int(index[at]), dim, size)


def checked_length(op: str, out: Tensor, src: Tensor, dim: int, length: int | None = None) -> int:
    """`out`'s length along `dim`, once it is known to be writable and otherwise like `src`."""
    check_tensor(op, "out", out)
    if out.ndim != src.ndim:
        raise ShapeError(f"{op}: out has {out.ndim} dims but src has {src.ndim}")
    length = int(out.shape[dim]) if length is None else length
    check_out(op, out, along(tuple(src.shape), dim, length), src.dtype)
    if out.device != src.device:
        raise ArgumentError(f"{op}: out is on {out.device} but src is on {src.device}")
    # Torch refuses this too, but only after it has written.
    if out.is_inference() and not torch.is_inference_mode_enabled():
        raise StorageError(f"{op}: out is an inference tensor, read-only outside inference mode")
    return length
