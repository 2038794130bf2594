"""The ops that become steps, and what each library calls their parameters."""

import inspect
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ..._api.registry import OPERATIONS
from ..._primitives.aggregate import Aggregate
from ..._primitives.gather import Gather
from ..._primitives.scatter import Scatter
from ..._rules.reducers import ASSIGN, MAX, MEAN, MIN, PROD, SUM


class Library(Enum):
    """Each value is the name under which people import it."""

    OURS = "sw"
    TORCH = "torch"
    NUMPY = "np"
    PADDLE = "paddle"


class Family(Enum):
    GATHER = auto()  # Reads cells through an index, a key or a mask.
    RANK = auto()  # A gather whose index the op itself works out, as topk does.
    SCATTER = auto()  # Writes through an index, along one dim.
    PUT = auto()  # Writes through a key.
    AGGREGATE = auto()
    SEGMENT = auto()  # An aggregate whose groups are given by their offsets.
    WITHIN_GROUPS = auto()  # Ranks, sums up or weighs the entries of each group.
    REORDER = auto()  # Keeps row-major order: a view if it can be, else a copy.
    RESTRIDE = auto()  # Always a view.
    RESIZE = auto()
    # The rest are minor.
    REARRANGE = auto()  # Any other op that only moves data, such as cat or tile.
    REDUCE = auto()  # Works on each line along a dim, as sum and argsort do.
    ONE_HOT = auto()
    GROUPING = auto()  # Makes groups from labels.
    BROADCAST = auto()
    MATMUL = auto()
    LOSS = auto()

    @property
    def is_minor(self) -> bool:
        """Models are full of these, so there they are drawn only if they warn or are asked for."""
        return self.value >= Family.REARRANGE.value


LAYOUT_FAMILIES = (Family.REORDER, Family.RESTRIDE, Family.RESIZE)
FAILING_FAMILIES = (Family.MATMUL, Family.LOSS)  # These are steps only when they fail.


class Signature(NamedTuple):
    family: Family
    parameters: tuple[str, ...]  # Our names for the leading ones.
    like: str = ""  # The op whose meaning it has, if that has another name.
    defaults: Mapping[str, Any] = {}


Signatures = dict[str, Signature]


def _of(family: Family, parameters: str, like: str = "", **defaults: Any) -> Signature:
    return Signature(family, tuple(parameters.split()), like, defaults)


def _ops(family: Family, names: str, parameters: str = "input", **defaults: Any) -> Signatures:
    return dict.fromkeys(names.split(), _of(family, parameters, **defaults))


def _leading_parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)


_FAMILIES = {Gather: Family.GATHER, Scatter: Family.SCATTER, Aggregate: Family.AGGREGATE}
_REORDERING = _ops(
    Family.REORDER, "view view_as reshape reshape_as flatten unflatten ravel contiguous clone"
)
_RESTRIDING = _ops(
    Family.RESTRIDE,
    "permute transpose transpose_ t t_ T mT swapaxes swapdims movedim moveaxis expand expand_as "
    "broadcast_to squeeze squeeze_ unsqueeze unsqueeze_ narrow select unfold diagonal "
    "as_strided as_strided_",
)

# The ops to which PyTorch and we give the same names and parameters.
COMMON: Signatures = {
    **{
        name: Signature(_FAMILIES[type(primitive)], _leading_parameters(function))
        for name, (function, primitive) in OPERATIONS.items()
        if type(primitive) in _FAMILIES
    },
    **_REORDERING,
    **_RESTRIDING,
    **_ops(Family.RESIZE, "resize_ resize_as_"),
}

# Brackets are a layout op until their key holds an array.
_BRACKETS = {
    "__getitem__": _of(Family.RESTRIDE, "input key", "key"),
    "__setitem__": _of(Family.PUT, "input key value", "key", in_place=True),
}
_INDEX_PUT = {
    "index_put": _of(Family.PUT, "input key value accumulate", "key"),
    "index_put_": _of(Family.PUT, "input key value accumulate", "key", in_place=True),
}
_AT_REDUCERS = {"set": ASSIGN, "add": SUM, "multiply": PROD, "min": MIN, "max": MAX}
_SEGMENT_REDUCERS = {"sum": SUM, "mean": MEAN, "min": MIN, "max": MAX}
_UFUNC_REDUCERS = {"add": SUM, "multiply": PROD, "minimum": MIN, "maximum": MAX}

_OURS = {
    **COMMON,
    **_BRACKETS,
    **_ops(Family.GROUPING, "groupby", "label"),
    **_ops(Family.GROUPING, "bins", "values edges"),
    **_ops(Family.WITHIN_GROUPS, "group_softmax", "src groups"),
    **_ops(Family.WITHIN_GROUPS, "group_cumsum", "src groups", reducer=SUM),
    **_ops(Family.WITHIN_GROUPS, "group_transform", "src groups reduce"),
    **_ops(Family.WITHIN_GROUPS, "group_quantile", "src groups q"),
    **_ops(Family.WITHIN_GROUPS, "group_topk", "src groups k"),
    "at.get": _of(Family.GATHER, "input key ignore_index fill", "key"),
    **{
        f"at.{name}{mark}": _of(
            Family.PUT, "input key value", "key", reducer=reducer, in_place=bool(mark)
        )
        for name, reducer in _AT_REDUCERS.items()
        for mark in ("", "_")
    },
    "segment_csr": _of(Family.SEGMENT, "src indptr out reduce", reduce="sum"),
    **{
        f"segment_{name}_csr": _of(Family.SEGMENT, "src indptr out", reducer=reducer)
        for name, reducer in _SEGMENT_REDUCERS.items()
    },
    "gather_csr": _of(Family.GATHER, "input indptr out"),
}

# Each operator's symbol, NumPy's ufunc for it, and its other names in Python, PyTorch and Paddle.
_OPERATORS = (
    "+ add, - subtract sub, * multiply mul, / divide div truediv, // floor_divide floordiv, "
    "% remainder mod, ** power pow, == equal eq, != not_equal ne, < less lt, <= less_equal le, "
    "> greater gt, >= greater_equal ge, & bitwise_and and, | bitwise_or or, ^ bitwise_xor xor"
)
_ARITHMETIC = {
    form.format(name): _of(Family.BROADCAST, "input other", ufunc, symbol=symbol, in_place=in_place)
    for symbol, ufunc, *names in map(str.split, _OPERATORS.split(","))
    for name in (ufunc, *names)
    for form, in_place in {"{}": False, "__{}__": False, "{}_": True, "__i{}__": True}.items()
    if name != "equal"  # PyTorch's gives one bool.
}
JOINING = "cat concat concatenate stack vstack hstack dstack column_stack"
# What PyTorch, NumPy and Paddle share. A name that one of them lacks is never looked up for it.
_BEYOND_INDEXING = {
    **_ARITHMETIC,
    **_ops(Family.REARRANGE, JOINING, "inputs dim"),
    **_ops(Family.REARRANGE, "split chunk tensor_split array_split", "input sizes dim", dim=0),
    **_ops(Family.REARRANGE, "unbind unstack", "input dim", dim=0),
    **_ops(Family.REARRANGE, "tile repeat roll flip hsplit vsplit"),
    **_ops(Family.REARRANGE, "where", "condition input other"),
    **_ops(Family.REARRANGE, "masked_fill", "input mask value"),
    **_ops(Family.REARRANGE, "masked_fill_", "input mask value", in_place=True),
    **_ops(Family.REDUCE, "sum mean prod max min amax amin argmax argmin any all", "input dim"),
    **_ops(Family.REDUCE, "argsort", "input dim", dim=-1),
    **_ops(Family.ONE_HOT, "one_hot", "input num_classes"),
    **_ops(Family.MATMUL, "matmul __matmul__ mm bmm dot", "input other"),
    **_ops(Family.LOSS, "cross_entropy nll_loss", "input target"),
}

_TORCH = {
    **_BEYOND_INDEXING,
    "linear": _of(Family.MATMUL, "input weight"),
    **COMMON,
    **_BRACKETS,
    **_INDEX_PUT,
    "take": _of(Family.GATHER, "input index"),
    "take_along_dim": _of(Family.GATHER, "input index dim", "take_along_axis"),
    "masked_select": _of(Family.GATHER, "input mask"),
    "repeat_interleave": _of(Family.GATHER, "input repeats dim", "repeat"),
    "embedding": _of(Family.GATHER, "weight index padding_idx", dim=0),
    "topk": _of(Family.RANK, "input k dim", dim=-1),
    "sort": _of(Family.RANK, "input dim descending", dim=-1),
}
# `torch.nn.functional.embedding` takes its operands the other way round from `torch.embedding`.
FUNCTIONAL_EMBEDDING = _of(Family.GATHER, "index weight padding_idx", dim=0)

_NUMPY = {
    **_BEYOND_INDEXING,
    **_ops(Family.REORDER, "reshape ravel flatten copy ascontiguousarray asfortranarray"),
    **_ops(
        Family.RESTRIDE,
        "T mT transpose permute_dims matrix_transpose swapaxes moveaxis squeeze expand_dims "
        "broadcast_to diagonal flip fliplr flipud as_strided sliding_window_view",
    ),
    **_BRACKETS,
    "take": _of(Family.GATHER, "input index dim out mode"),
    "take_along_axis": _of(Family.GATHER, "input index dim", dim=-1),
    "put_along_axis": _of(Family.PUT, "input index value dim", "take_along_axis", in_place=True),
    "repeat": _of(Family.GATHER, "input repeats dim"),
    "sort": _of(Family.RANK, "input dim", dim=-1),
    **{
        f"{name}.at": _of(Family.PUT, "input key value", "key", reducer=reducer, in_place=True)
        for name, reducer in _UFUNC_REDUCERS.items()
    },
    "subtract.at": _of(Family.PUT, "input key value", "key", reducer=SUM, alpha=-1, in_place=True),
}

_PADDLE = {
    **_BEYOND_INDEXING,
    **_REORDERING,
    **_RESTRIDING,
    **_ops(Family.REARRANGE, "expand expand_as broadcast_to"),  # Paddle's copy.
    **_BRACKETS,
    **_INDEX_PUT,
    **{name: COMMON[name] for name in ("scatter_add", "scatter_reduce")},
    "index_select": _of(Family.GATHER, "input index dim", dim=0),
    "gather": _of(Family.GATHER, "input index dim", "take", dim=0),
    "take": _of(Family.GATHER, "input index mode"),
    "take_along_axis": _of(Family.GATHER, "input index dim"),
    "index_sample": _of(Family.GATHER, "input index", "gather", dim=1),
    "masked_select": _of(Family.GATHER, "input mask"),
    "repeat_interleave": _of(Family.GATHER, "input repeats dim", "repeat"),
    "embedding": FUNCTIONAL_EMBEDDING,
    "topk": _of(Family.RANK, "input k dim", dim=-1),
    "sort": _of(Family.RANK, "input dim descending", dim=-1),
    "put_along_axis": _of(
        Family.PUT, "input index value dim reduce include_self", "take_along_axis"
    ),
    **{
        name + mark: _of(Family.SCATTER, parameters, like + mark, dim=0)
        for name, parameters, like in [
            ("index_add", "input index dim source alpha", "index_add"),
            ("index_fill", "input index dim value", "index_fill"),
            ("scatter", "input index source overwrite", "index_copy"),
        ]
        for mark in ("", "_")
    },
}

SIGNATURES: dict[Library, Signatures] = {
    Library.OURS: _OURS,
    Library.TORCH: _TORCH,
    Library.NUMPY: _NUMPY,
    Library.PADDLE: _PADDLE,
}
_INTEGERS = frozenset([int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])])


def signature_of(library: Library, op: str, function: Any, args: Any, kwargs: Any) -> Signature:
    """Some names stand for several ops, which the arguments tell apart."""
    if op == "where" and library is Library.TORCH and hasattr(function, "__objclass__"):
        return _of(Family.REARRANGE, "input condition other")
    if op == "groupby" and len(args) > 1:
        return Signature(Family.GROUPING, tuple(f"label{n}" for n in range(len(args))))
    if op == "unfold" and "dilation" in kwargs:
        return _of(Family.REARRANGE, "input")  # Unlike the method, it copies its windows.
    if op == "__getitem__":
        copies = library is Library.NUMPY and integers_in(args[1]) == args[0].ndim
        if copies or not is_basic(args[1], library):
            return _of(Family.GATHER, "input key", "key")
    if op == "embedding" and library is Library.TORCH and "max_norm" in kwargs:
        return FUNCTIONAL_EMBEDDING  # It passes on all of its options by keyword.
    if library is Library.PADDLE and op in ("gather", "index_select", "index_add", "scatter"):
        in_torchs_order = isinstance(args[1], int) if len(args) > 1 else "dim" in kwargs
        if in_torchs_order:
            return COMMON[op]
    return SIGNATURES[library][op]


def integers_in(key: Any) -> int:
    """How many dims a key of nothing but integers takes away. For any other key, -1."""
    items = key if type(key) is tuple else (key,)
    return len(items) if _INTEGERS.issuperset(map(type, items)) else -1


def is_basic(key: Any, library: Library) -> bool:
    """Whether brackets with this key give a view."""
    for item in key if type(key) is tuple else (key,):
        if item is None or item is ... or type(item) in (int, slice):
            continue
        if isinstance(item, np.integer):
            continue
        # Only NumPy copies for an array that holds one integer and has no dims.
        lone = library is not Library.NUMPY and getattr(item, "ndim", None) == 0
        if not lone or "int" not in str(item.dtype):
            return False
    return True
