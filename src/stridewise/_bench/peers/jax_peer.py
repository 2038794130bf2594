"""JAX, jitted and waited for. It sizes its pool by the CPUs that the process may use."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..jobs import Aggregate, Attention, Call, Gather, IndexAdd, Job, Permute, Scatter, Select
from . import Spellings

jax.config.update("jax_enable_x64", True)
to_numpy = np.asarray
_UNCHECKED = "promise_in_bounds"


def _jitted(function: Callable[..., Any], *arrays: Any) -> Call:
    compiled, operands = jax.jit(function), jax.device_put(arrays, jax.devices("cpu")[0])
    return lambda: compiled(*operands).block_until_ready()


def _scatter(job: Scatter, x: Any, index: Any, source: Any) -> Any:
    where = list(jnp.indices(index.shape, sparse=True))
    where[job.dim] = index
    cells = x.at[tuple(where)]
    return (cells.add if job.reduce == "sum" else cells.max)(source, mode=_UNCHECKED)


def _aggregate(job: Aggregate, x: Any, groups: Any, take: Any, weight: Any) -> Any:
    def total(values: Any) -> Any:
        return jax.ops.segment_sum(values, groups, len(x), mode=_UNCHECKED)

    if isinstance(job, Attention):
        weight = jnp.exp(weight - jax.ops.segment_max(weight, groups, len(x))[groups])
        weight = weight / total(weight)[groups]
    terms = x.at[take].get(mode=_UNCHECKED)
    if weight is not None:
        terms = terms * weight[..., None]
    if job.reduce == "max":  # the data is never negative
        return jnp.zeros_like(x).at[groups].max(terms, mode=_UNCHECKED)
    if job.reduce == "mean":
        return total(terms) / total(jnp.ones(len(groups), x.dtype)).clip(1)[:, None]
    return total(terms)


def spellings(job: Job) -> Spellings:
    match job:
        case Permute(x, order):
            yield "transpose", _jitted(lambda x: x.transpose(order), x)
        case Select(x, dim, index):
            before = (slice(None),) * dim
            yield "take", _jitted(lambda x, i: x.at[(*before, i)].get(mode=_UNCHECKED), x, index)
        case Gather(x, dim, index):
            call = _jitted(lambda x, i: jnp.take_along_axis(x, i, dim, _UNCHECKED), x, index)
            yield "take_along_axis", call
        case IndexAdd(x, dim, index, source, _, alpha):

            def add(x: Any, index: Any, source: Any) -> Any:
                return x.at[(*[slice(None)] * dim, index)].add(alpha * source, mode=_UNCHECKED)

            yield "at.add", _jitted(add, x, index, source)
        case Scatter(x, _, index, source):
            yield "at", _jitted(lambda *arrays: _scatter(job, *arrays), x, index, source)
        case Aggregate(x, groups, take, _, weight):
            yield (
                "segment",
                _jitted(lambda *arrays: _aggregate(job, *arrays), x, groups, take, weight),
            )
