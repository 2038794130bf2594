from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn.functional import embedding, embedding_bag

from ..._frameworks import borrow
from ..._native.dlpack import to_capsule
from ..._native.threads import get_num_threads
from ..._rules.dtypes import Array
from ..jobs import Aggregate, Attention, Gather, IndexAdd, Job, Permute, Scatter, Select
from . import Spellings

torch.set_num_threads(get_num_threads())
to_numpy = borrow


def to_tensor(array: Array | None) -> Any:
    return None if array is None else torch.from_dlpack(to_capsule(array))


def _expanded(index: Any, dim: int, shape: Any) -> Any:
    return index.long().view([-1 if d == dim else 1 for d in range(len(shape))]).expand(shape)


def _select(job: Select) -> Spellings:
    x, index, dim = to_tensor(job.input), to_tensor(job.index), job.dim
    shape = [len(index) if d == dim else size for d, size in enumerate(x.shape)]
    yield "index_select", lambda: x.index_select(dim, index)
    yield "gather", lambda: x.gather(dim, _expanded(index, dim, shape))
    yield "indexing", lambda: x[(*[slice(None)] * dim, index)]
    if dim == 0 and x.ndim == 2:
        yield "embedding", lambda: embedding(index, x)


def _index_add(job: IndexAdd) -> Spellings:
    x, index, source = map(to_tensor, (job.input, job.index, job.source))
    dim, alpha = job.dim, job.alpha

    def scatter_add() -> Any:
        scaled = source if alpha == 1 else alpha * source
        return x.scatter_add(dim, _expanded(index, dim, source.shape), scaled)

    yield "index_add", lambda: x.index_add(dim, index, source, alpha=alpha)
    yield "scatter_add", scatter_add


def _reduced(terms: Any, groups: Any, size: int, reduce: str) -> Any:
    zeros, index = terms.new_zeros(size, *terms.shape[1:]), _expanded(groups, 0, terms.shape)
    if reduce == "sum":
        return zeros.scatter_add_(0, index, terms)
    return zeros.scatter_reduce_(0, index, terms, reduce, include_self=False)


def _aggregate(job: Aggregate) -> Spellings:
    x, groups, take, weight = map(to_tensor, (job.src, job.groups, job.take, job.weight))
    size, reduce = len(x), {"max": "amax"}.get(job.reduce, job.reduce)

    def terms() -> Any:
        rows = x.index_select(0, take)
        return rows if weight is None else rows.mul_(weight[:, None])

    def sort() -> tuple[Any, Any, Any]:
        order = groups.argsort()
        offsets = groups.new_zeros(size + 1)
        torch.cumsum(groups.bincount(minlength=size), 0, out=offsets[1:])
        return offsets, take[order], None if weight is None else weight[order]

    def matrix() -> Any:
        offsets, columns, values = sort()
        values = x.new_ones(len(take)) if values is None else values
        return torch.sparse_csr_tensor(
            offsets, columns, values, (size, size), check_invariants=False
        )

    def bag(offsets: Any, rows: Any, weights: Any) -> Any:
        return embedding_bag(
            rows, x, offsets, mode=job.reduce, per_sample_weights=weights, include_last_offset=True
        )

    def once_if_reused(build: Callable[[], Any]) -> Callable[[], Any]:
        built = build()
        return (lambda: built) if job.reused else build

    get_sorted, get_matrix = once_if_reused(sort), once_if_reused(matrix)
    yield "index_select, scatter", lambda: _reduced(terms(), groups, size, reduce)
    yield "embedding_bag", lambda: bag(*get_sorted())
    if job.reused:
        offsets, rows, weights = get_sorted()
        yield "embedding_bag, int32", partial(bag, offsets.int(), rows.int(), weights)
    yield "CSR, reduce", lambda: torch.sparse.mm(get_matrix(), x, reduce)
    if reduce == "sum":
        yield "index_select, index_add", lambda: torch.zeros_like(x).index_add_(0, groups, terms())
        yield "CSR", lambda: get_matrix() @ x


def _attention(job: Attention) -> Spellings:
    x, groups, take, scores = map(to_tensor, (job.src, job.groups, job.take, job.weight))

    def call() -> Any:
        shares = (scores - _reduced(scores, groups, len(x), "amax").index_select(0, groups)).exp_()
        shares /= _reduced(shares, groups, len(x), "sum").index_select(0, groups)
        terms = x.index_select(0, take).mul_(shares[..., None])
        return _reduced(terms.flatten(1), groups, len(x), "sum").view(x.shape)

    yield "index_select, scatter", call


def spellings(job: Job) -> Spellings:
    match job:
        case Permute(array, order):
            x = to_tensor(array)
            yield "contiguous", lambda: x.permute(order).contiguous()
        case Select():
            yield from _select(job)
        case Gather(array, dim, indices):
            x, index = to_tensor(array), to_tensor(indices)
            yield "gather", lambda: x.gather(dim, index)
            if array.ndim == 1:
                yield "index_select", lambda: x.index_select(0, index)
                yield "take", lambda: x.take(index)
        case IndexAdd():
            yield from _index_add(job)
        case Scatter(array, dim, indices, values, reduce):
            x, index, source = map(to_tensor, (array, indices, values))
            yield "scatter_reduce", lambda: x.scatter_reduce(dim, index, source, reduce)
            if reduce == "sum":
                yield "scatter_add", lambda: x.scatter_add(dim, index, source)
        case Attention():
            yield from _attention(job)
        case Aggregate():
            yield from _aggregate(job)
