"""A sparse matrix times a dense one, as a gather, a product and a scatter."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._frameworks.torch import private
from .._rules.dtypes import Array
from .._rules.reducers import SUM
from . import kernels, sorts
from .fallback import LAYOUT, require
from .ops import aten, in_c_order, overload

LAYOUTS = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)


def is_adjacency(value: Any) -> bool:
    """Whether it is a sparse matrix that we can multiply by."""
    if type(value) is not Tensor or value.layout not in LAYOUTS or not value.is_cpu:
        return False
    is_matrix = value.ndim == 2 and not value.dense_dim()
    return is_matrix and value.dtype in (torch.float32, torch.float64) and not value.requires_grad


def _expanded(offsets: Tensor, count: int) -> Array:
    """Each entry's row, from where the rows start. Torch checks none of this by default."""
    starts = kernels.borrowed(offsets)
    lengths = np.diff(starts)
    require(starts[0] == 0 and starts[-1] == count and lengths.min(initial=0) >= 0)
    return np.repeat(np.arange(len(lengths)), lengths)


def _entries(matrix: Tensor) -> tuple[Array, Array, Tensor]:
    """Each entry's row, column and value."""
    if matrix.layout == torch.sparse_coo:
        indices, values = private.coordinates(matrix)
        return kernels.borrowed(indices[0]), kernels.borrowed(indices[1]), values
    values = matrix.values()
    if matrix.layout == torch.sparse_csr:
        rows = _expanded(matrix.crow_indices(), len(values))
        return rows, kernels.borrowed(matrix.col_indices()), values
    columns = _expanded(matrix.ccol_indices(), len(values))
    return kernels.borrowed(matrix.row_indices()), columns, values


def _mm(matrix: Tensor, dense: Tensor) -> Tensor:
    require(is_adjacency(matrix) and dense.layout == torch.strided and dense.is_cpu)
    require(dense.ndim == 2 and dense.numel() and dense.dtype == matrix.dtype)
    require(matrix.shape[1] == len(dense) and len(matrix))
    require(in_c_order(dense), LAYOUT)
    rows, columns, values = _entries(matrix)
    require(len(rows) == len(columns) == len(values) > 0)
    groups, take = sorts.checked(rows, len(matrix)), sorts.checked(columns, len(dense))
    result = kernels.empty((len(matrix), dense.shape[1]), dense.dtype)
    zeros = dense.new_zeros(()).expand(result.shape)
    kernels.reduce(result, zeros, 0, groups, SUM, dense, take, values[:, None])
    return result


def _addmm(start: Tensor, matrix: Tensor, dense: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """What `torch.sparse.mm` calls."""
    require(beta == 0 and alpha == 1 and start.layout == torch.strided)
    return _mm(matrix, dense)


SPARSE_OPS: dict[Any, Any] = {aten.mm.default: _mm, overload(private.SPARSE_ADDMM): _addmm}
