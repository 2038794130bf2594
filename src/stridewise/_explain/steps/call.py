"""One call as the recorder saw it, in terms that PyTorch's ops and ours share."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from .layout import Position

# A parameter's name, and a position in that argument.
Source = tuple[str, Position]


class Kind(Enum):
    GATHER = auto()
    SCATTER = auto()
    AGGREGATE = auto()
    REORDER = auto()  # Keeps row-major order: a view if it can be, else a copy.
    RESTRIDE = auto()  # Always a view.
    RESIZE = auto()


_SELECT = ("input", "dim", "index")
_REORDER = "view view_as reshape reshape_as flatten unflatten ravel contiguous clone"
_RESTRIDE = (
    "permute transpose transpose_ t t_ T mT swapaxes swapdims movedim moveaxis expand expand_as "
    "broadcast_to squeeze squeeze_ unsqueeze unsqueeze_ narrow select unfold diagonal "
    "as_strided as_strided_ __getitem__"
)
_SCATTERS = {
    "index_add": ("source",),
    "index_copy": ("source",),
    "index_reduce": ("source", "reduce"),
    "scatter": ("src",),
    "scatter_add": ("src",),
    "scatter_reduce": ("src", "reduce"),
}

# The drawn ops, with the names of their leading parameters.
OPS: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "gather": (Kind.GATHER, _SELECT),
    "index_select": (Kind.GATHER, _SELECT),
    **{
        op + suffix: (Kind.SCATTER, _SELECT + rest)
        for op, rest in _SCATTERS.items()
        for suffix in ("", "_")
    },
    "aggregate": (Kind.AGGREGATE, ("src", "groups", "reduce")),
    **dict.fromkeys(_REORDER.split(), (Kind.REORDER, ("input",))),
    **dict.fromkeys(_RESTRIDE.split(), (Kind.RESTRIDE, ("input",))),
    **dict.fromkeys(("resize_", "resize_as_"), (Kind.RESIZE, ("input",))),
}
LAYOUT_KINDS = (Kind.REORDER, Kind.RESTRIDE, Kind.RESIZE)

_SYNONYMS = {"self": "input", "axis": "dim", "value": "src"}


@dataclass(frozen=True)
class Call:
    op: str
    kind: Kind
    arguments: dict[str, Any]
    rest: tuple[Any, ...]  # The positional arguments that have no name above, such as a shape.

    @classmethod
    def bind(cls, op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Call":
        kind, parameters = OPS[op]
        arguments = dict(zip(parameters, args, strict=False))
        arguments.update((_SYNONYMS.get(name, name), value) for name, value in kwargs.items())
        return cls(op, kind, arguments, args[len(parameters) :])

    @property
    def in_place(self) -> bool:
        return self.op.endswith("_") and not self.op.endswith("__")


class Disagreement(Exception):
    """What was traced is not what the op returned, so it must not be drawn."""
