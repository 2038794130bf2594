"""The names of `torch_scatter.utils`."""

from torch import Tensor

from ..._errors import ShapeError
from ..._listening import named
from ..._rules.shapes import wrap_dim
from ._checks import check_tensor

__all__ = ["broadcast"]


@named("broadcast")
def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """A view of `src` in the shape of `other`, as an index is expanded: a 1-D one lies along `dim`,
    and any other gains trailing 1s. Raises `ShapeError` if it does not expand.

    >>> import torch
    >>> from stridewise.compat.torch_scatter.utils import broadcast
    >>> broadcast(torch.tensor([0, 1]), torch.ones(2, 3), 0).tolist()
    [[0, 0, 0], [1, 1, 1]]
    """
    check_tensor("src", src)
    check_tensor("other", other)
    leading = (1,) * wrap_dim(dim, other.ndim) if src.ndim == 1 else ()
    trailing = (1,) * (other.ndim - src.ndim - len(leading))
    lined_up = src.view(*leading, *src.shape, *trailing) if leading or trailing else src
    try:
        return lined_up.expand(other.shape)
    except RuntimeError:
        raise ShapeError(
            f"src of shape {tuple(src.shape)} does not expand to {tuple(other.shape)} "
            f"along dim {dim}"
        ) from None
