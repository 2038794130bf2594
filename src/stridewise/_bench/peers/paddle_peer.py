from typing import Any

import paddle

from ..._frameworks import borrow
from ..._native.dlpack import to_capsule
from ..._native.threads import get_num_threads
from ..._rules.dtypes import Array
from ..jobs import Aggregate, Attention, Gather, IndexAdd, Job, Permute, Scatter, Select
from . import Spellings

paddle.base.core.set_num_threads(get_num_threads())
to_numpy = borrow


def _tensor(array: Array | None) -> Any:
    return None if array is None else paddle.from_dlpack(to_capsule(array))


def _attention(x: Any, groups: Any, take: Any, scores: Any) -> Any:
    edges, send = paddle.arange(len(groups)), paddle.geometric.send_u_recv
    shares = (scores - send(scores, edges, groups, "max", len(x)).index_select(groups)).exp()
    shares = shares / send(shares, edges, groups, "sum", len(x)).index_select(groups)
    return paddle.geometric.send_ue_recv(x, shares.unsqueeze(-1), take, groups, "mul", "sum")


def spellings(job: Job) -> Spellings:
    match job:
        case Permute(array, order):
            x = _tensor(array)
            yield "contiguous", lambda: x.transpose(order).contiguous()
        case Select(array, dim, indices):
            x, index = _tensor(array), _tensor(indices)
            yield "index_select", lambda: paddle.index_select(x, index, dim)
            yield "gather", lambda: paddle.gather(x, index, dim)
        case Gather(array, dim, indices):
            x, index = _tensor(array), _tensor(indices)
            yield "take_along_axis", lambda: paddle.take_along_axis(x, index, dim, broadcast=False)
            if array.ndim == 1:
                yield "gather", lambda: paddle.gather(x, index)
        case IndexAdd(array, dim, indices, values, _, alpha):
            x, index, source = map(_tensor, (array, indices, values))

            def scaled() -> Any:
                return source if alpha == 1 else alpha * source

            yield "index_add", lambda: paddle.index_add(x, index, dim, scaled())
            if dim == 0:
                yield "scatter_nd_add", lambda: paddle.scatter_nd_add(x, index[:, None], scaled())
        case Scatter(array, dim, indices, values, reduce):
            x, index, source = map(_tensor, (array, indices, values))
            name = {"sum": "add"}.get(reduce, reduce)
            yield "put_along_axis", lambda: x.put_along_axis(index, source, dim, name, True, False)
        case Aggregate():
            x, groups, take, weight = map(_tensor, (job.src, job.groups, job.take, job.weight))
            graph = paddle.geometric
            if isinstance(job, Attention):
                yield "send_ue_recv", lambda: _attention(x, groups, take, weight)
            elif weight is None:
                yield "send_u_recv", lambda: graph.send_u_recv(x, take, groups, job.reduce)
            else:
                yield "send_ue_recv", lambda: graph.send_ue_recv(x, weight, take, groups, "mul")
