"""The backend for Dask arrays: it executes a plan by building a graph."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import dask.array as da
import numpy as np

from ..._errors import UnsupportedError
from ..._frameworks import Framework, borrow
from ..._frameworks.framework import Operands
from ..._primitives.aggregate import Aggregate
from ..._primitives.cumsum import GroupCumsum
from ..._primitives.gather import Gather
from ..._primitives.keyed import KeyedGather, KeyedScatter
from ..._primitives.nunique import GroupNunique
from ..._primitives.primitive import Plan, Primitive, Spec
from ..._primitives.quantile import GroupQuantile
from ..._primitives.scatter import Scatter
from ..._primitives.softmax import GroupSoftmax
from ..._primitives.topk import GroupTopk
from ..._rules.rich_arrays import is_masked_array, lost_mask
from ..backend import Backend, Execute
from ..sorted_index import unsorted
from . import collecting, cumsum_graph, gather_graph, keyed_graph, scatter_graph, softmax_graph
from .chunks import is_lazy
from .unknown_sizes import with_placeholder_lengths

_LAZY_FORMS: dict[type[Primitive], Callable[..., list[Any]]] = {
    Gather: gather_graph.gather,
    Scatter: scatter_graph.scatter,
    KeyedGather: keyed_graph.gather,
    KeyedScatter: keyed_graph.scatter,
    Aggregate: scatter_graph.aggregate,
    GroupSoftmax: softmax_graph.group_softmax,
    GroupQuantile: collecting.collected,
    GroupNunique: collecting.collected,
    GroupTopk: collecting.collected,
    GroupCumsum: cumsum_graph.group_cumsum,
}


class DaskBackend(Backend):
    def read(self, primitive: Primitive, operands: Operands, target: Any = None) -> list[Any]:
        if da.Array.__module__ != "dask.array.core":
            raise UnsupportedError(
                "Dask's array expressions have no lazy form; turn array.query-planning off "
                "before dask.array is imported, or compute the array first"
            )
        if isinstance(primitive, Aggregate):
            operands = with_placeholder_lengths(primitive, operands)
        return super().read(primitive, operands, target)

    def adopt(self, name: str, array: Any, first: Any) -> Any:
        if not is_lazy(array):
            return borrow(array)
        if any(map(math.isnan, array.shape)):
            raise UnsupportedError(
                f"{name} has unknown chunk sizes (shape {array.shape}); call its "
                "compute_chunk_sizes() first"
            )
        if not isinstance(array._meta, np.ndarray):
            kind = type(array._meta)
            raise UnsupportedError(
                f"chunks of {name} must be NumPy arrays, not {kind.__module__}.{kind.__name__}"
            )
        if is_masked_array(array._meta):
            raise lost_mask(name, f"dask.array.ma.filled({name}, {{}})")
        borrow(array._meta)  # refuses arrays with units
        return array

    def adopt_target(self, out: Any) -> NoReturn:
        raise UnsupportedError(
            "out= has no lazy form; write the result with dask.array.store instead"
        )

    def check_updatable(self, primitive: Primitive, first: Any) -> NoReturn:
        raise UnsupportedError(
            f"an in-place op has no lazy form; use {primitive.name}, which returns a new Dask array"
        )

    def prepare(self, plan: Plan, framework: Framework, target: Spec | None) -> Execute:
        lazy_form = _LAZY_FORMS.get(type(plan.primitive))
        if lazy_form is None:
            raise UnsupportedError("this has no lazy form; compute the Dask array first")

        def execute(arrays: Sequence[Any], target: None) -> tuple[Any, ...]:
            return tuple(lazy_form(plan, *map(unsorted, arrays)))

        return execute


DASK = DaskBackend()
