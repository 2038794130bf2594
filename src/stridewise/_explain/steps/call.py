"""One call as the recorder saw it, in terms that PyTorch's ops and ours share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ..._api.table import OPERATIONS
from ..._primitives.aggregate import Aggregate
from ..._primitives.gather import Gather
from ..._primitives.scatter import Scatter
from ..._rules.reducers import PROD, SUM, Reducer, reducer_named
from .positions import Position

# A parameter's name, and a position in that argument.
Source = tuple[str, Position]


class Family(Enum):
    GATHER = auto()
    SCATTER = auto()
    AGGREGATE = auto()
    REORDER = auto()  # Keeps row-major order: a view if it can be, else a copy.
    RESTRIDE = auto()  # Always a view.
    RESIZE = auto()


_REORDER = "view view_as reshape reshape_as flatten unflatten ravel contiguous clone"
_RESTRIDE = (
    "permute transpose transpose_ t t_ T mT swapaxes swapdims movedim moveaxis expand expand_as "
    "broadcast_to squeeze squeeze_ unsqueeze unsqueeze_ narrow select unfold diagonal "
    "as_strided as_strided_ __getitem__"
)
_FAMILIES: dict[type, Family] = {
    Gather: Family.GATHER,
    Scatter: Family.SCATTER,
    Aggregate: Family.AGGREGATE,
}


def _leading_parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)


# The drawn ops, with the names of their leading parameters. PyTorch's ops have the names of ours.
OPS: dict[str, tuple[Family, tuple[str, ...]]] = {
    **{
        name: (_FAMILIES[type(primitive)], _leading_parameters(function))
        for name, (function, primitive) in OPERATIONS.items()
        if type(primitive) in _FAMILIES
    },
    **dict.fromkeys(_REORDER.split(), (Family.REORDER, ("input",))),
    **dict.fromkeys(_RESTRIDE.split(), (Family.RESTRIDE, ("input",))),
    **dict.fromkeys(("resize_", "resize_as_"), (Family.RESIZE, ("input",))),
}
LAYOUT_FAMILIES = (Family.REORDER, Family.RESTRIDE, Family.RESIZE)

_SYNONYMS = {"self": "input", "axis": "dim", "value": "src"}
# Those of PyTorch's deprecated `scatter(reduce=)`.
_OLD_SPELLINGS = {"add": SUM, "multiply": PROD}


@dataclass(frozen=True)
class Call:
    op: str
    family: Family
    arguments: dict[str, Any]
    rest: tuple[Any, ...]  # The positional arguments that have no name above, such as a shape.

    @classmethod
    def bind(cls, op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Call":
        family, parameters = OPS[op]
        arguments = dict(zip(parameters, args, strict=False))
        for name, value in kwargs.items():
            arguments[name if name in parameters else _SYNONYMS.get(name, name)] = value
        return cls(op, family, arguments, args[len(parameters) :])

    @property
    def primitive(self) -> Any:
        """Of a gather, scatter or aggregate: with the options that its name fixes."""
        return OPERATIONS[self.op].primitive

    @property
    def by_element(self) -> bool:
        return self.family is not Family.AGGREGATE and not self.primitive.rule.by_row

    @property
    def source_role(self) -> str:
        """The parameter that holds what a scatter or an aggregate reduces."""
        return "src" if self.family is Family.AGGREGATE else str(self.primitive.name_of("source"))

    @property
    def reducer(self) -> Reducer:
        if "reduce" not in self.arguments:
            reducer: Reducer = self.primitive.reducer
            return reducer
        reduce = self.arguments["reduce"]
        return _OLD_SPELLINGS.get(reduce) or reducer_named(reduce)


class Disagreement(Exception):
    """What was traced is not what the op returned, so it must not be drawn."""
