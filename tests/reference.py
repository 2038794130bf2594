"""Every op as a plain serial loop. Where PyTorch disagrees with these, these decide."""

import ml_dtypes
import numpy as np

HALVES = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))


def _replaced(position, dim, value):
    return (*position[:dim], int(value), *position[dim + 1 :])


def gather(input, dim, index):
    out = np.empty(index.shape, input.dtype)
    table, index, flat = np.atleast_1d(input, index, out)
    for position in np.ndindex(index.shape):
        flat[position] = table[_replaced(position, dim % table.ndim, index[position])]
    return out


def expanded(index, dim, shape):
    """A 1-D index laid along `dim`, and repeated over the other dims."""
    lying = [index.size if d == dim % len(shape) else 1 for d in range(len(shape))]
    return np.broadcast_to(index.reshape(lying), _replaced(shape, dim % len(shape), index.size))


def index_select(input, dim, index):
    picked = gather(input, dim, expanded(index, dim, input.shape or (1,)))
    return picked if input.ndim else picked.reshape(())


def accumulator(dtype, reduce):
    if dtype in HALVES:
        return np.float32
    if reduce == "mean" and dtype.kind in "biu":
        return np.int64 if dtype.kind == "i" else np.uint64
    return dtype.type


def _times(a, b):
    if isinstance(a, np.complexfloating):  # NumPy's own product may use a fused multiply-add
        return type(a)(
            complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
        )
    return a * b


def _beats(x, held, reduce):
    return held == held and (x != x or (x > held if reduce == "amax" else x < held))


def fold(terms, reduce, kind, start=None):
    """Reduce terms in order, in the accumulator type `kind`. Also gives the winner's place."""
    count = len(terms) + (start is not None)
    if start is None:
        start = terms[0] if reduce in ("amax", "amin") else kind(reduce == "prod")
    held, winner = start, 0
    for place, term in enumerate(terms):
        if reduce in ("sum", "mean"):
            held = held + term
        elif reduce == "prod":
            held = _times(held, term)
        elif _beats(term, held, reduce):
            held, winner = term, place
    if reduce == "mean" and np.issubdtype(kind, np.integer):
        held = kind(sum(map(int, [start, *terms])) // count)  # this sum never wraps
    elif reduce == "mean" and np.issubdtype(kind, np.complexfloating):
        part = type(held.real)
        held = kind(complex(held.real / part(count), held.imag / part(count)))
    elif reduce == "mean":
        held = held / kind(count)
    return held, winner


@np.errstate(all="ignore")
def scatter(input, dim, index, src, reduce=None, include_self=True, alpha=1):
    result = input.copy()
    out, index, src = np.atleast_1d(result, index, src)
    arrivals = {}
    for position in np.ndindex(index.shape):
        target = _replaced(position, dim % out.ndim, index[position])
        arrivals.setdefault(target, []).append(src[position])
    kind = accumulator(input.dtype, reduce)
    for target, values in arrivals.items():
        if reduce is None:
            out[target] = values[-1]
            continue
        terms = [
            kind(value) if alpha == 1 else _times(kind(alpha), kind(value)) for value in values
        ]
        out[target] = fold(terms, reduce, kind, kind(out[target]) if include_self else None)[0]
    return result


def index_scatter(input, dim, index, source, reduce=None, include_self=True, alpha=1):
    index = expanded(index, dim, input.shape or (1,))
    return scatter(input, dim, index, source, reduce, include_self, alpha)


@np.errstate(all="ignore")
def aggregate(src, groups, reduce, dim, size, take=None, weight=None, fill=0):
    """The result, and each element's winning entry."""
    dim %= src.ndim
    out = np.empty(_replaced(src.shape, dim, size), src.dtype)
    out[...] = fill
    arg = np.full(out.shape, -1)
    if weight is not None:
        weight = weight.reshape(weight.shape + (1,) * (src.ndim - dim - weight.ndim))
        weight = np.broadcast_to(weight, _replaced(src.shape, dim, len(groups)))
    kind = accumulator(src.dtype, reduce)
    members = [np.flatnonzero(groups == g) for g in range(size)]
    for position in np.ndindex(out.shape):
        entries, terms = members[position[dim]], []
        for e in entries:
            term = kind(src[_replaced(position, dim, e if take is None else take[e])])
            if weight is not None:
                term = _times(kind(weight[_replaced(position, dim, e)]), term)
            terms.append(term)
        if terms:
            value, winner = fold(terms, reduce, kind)
            out[position], arg[position] = value.astype(out.dtype), entries[winner]
    return out, arg


@np.errstate(all="ignore")
def group_softmax(src, groups, dim, log=False):
    """In float64."""
    scores = np.moveaxis(src.astype(np.float64), dim, -1)
    out = np.full(scores.shape, -np.inf)
    for *rest, e in np.ndindex(scores.shape):
        own, rivals = scores[(*rest, e)], scores[(*rest, groups == groups[e])]
        if own != -np.inf:
            out[(*rest, e)] = own - rivals.max() - np.log(np.exp(rivals - rivals.max()).sum())
    return np.moveaxis(out if log else np.exp(out), -1, dim)


def unwidened(dtype):
    """The `dtype=` with which an aggregate wraps and floors as these loops do."""
    return dtype if np.dtype(dtype).kind in "biu" else None
