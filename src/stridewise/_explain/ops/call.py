"""One call as the recorder saw it, in terms that every library's ops share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import index as as_integer
from typing import Any, NamedTuple

import numpy as np

from ..._api.by_key import Selection
from ..._api.groups import Groups, unwrapped
from ..._api.keys import KeyedArray
from ..._api.masks import with_mask
from ..._api.registry import OPERATIONS
from ..._backends.sorted_index import unsorted
from ..._rules.dtypes import Array
from ..._rules.reducers import ASSIGN, PROD, STATISTICS, SUM, Reducer, reducer_named
from ..._rules.rich_arrays import is_masked_array
from ..._rules.shapes import Shape
from ..arrays import numbers_of, shape_of
from .signatures import Family, Library, signature_of

_VALUES = ("src", "source", "value")
# For each keyword of another library's, the parameters of ours that it may stand for.
_SYNONYMS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("self", "a", "arr", "array", "m", "input", "src"), ("input", "index")),
    **dict.fromkeys(("value", "values", "updates", "source"), _VALUES),
    "indices": ("index", "key"),
    **dict.fromkeys(("x", "tensor", "ary", "tensors", "arrays"), ("input", "index", "inputs")),
    "y": ("other",),
    "label": ("target",),
    "axis": ("dim",),
}
_OTHER_REDUCERS = {"multiply": PROD, "assign": ASSIGN}


class Invocation(NamedTuple):
    """A call as it was made. A method's array is its first argument."""

    library: Library
    op: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)


@dataclass(slots=True)
class Call:
    op: str
    like: str  # The op whose meaning it has: most often itself.
    library: Library
    family: Family
    arguments: dict[str, Any]
    rest: tuple[Any, ...]  # The positional arguments that have no name above, such as a shape.
    made: Invocation
    places: dict[str, Any]  # For each argument that was given, its position or its keyword.
    # The recorder fills in the rest.
    operator: str = ""  # Such as "+=", if the call is part of such a statement.
    has_stray_column: bool = False  # An op left an operand with a last dim of 1, unasked.
    written: dict[str, str] = field(default_factory=dict)  # The arguments' source, if it is kept.

    @classmethod
    def bind(cls, made: Invocation) -> "Call":
        library, op, function, args, kwargs = made
        if args and isinstance(args[0], KeyedArray):
            args = args[0]._x, args[0]._key, *args[1:]
            made = made._replace(function=partial(_through_key, function), args=args)
        family, parameters, like, defaults = signature_of(library, op, function, args, kwargs)
        arguments = {**defaults, **dict(zip(parameters, args, strict=False))}
        places: dict[str, Any] = dict(zip(parameters, range(len(args)), strict=False))
        for name, value in kwargs.items():
            role = next((r for r in (name, *_SYNONYMS.get(name, ())) if r in parameters), name)
            arguments[role], places[role] = value, name
        if library is Library.PADDLE and arguments.get("dim") is None and "dim" in defaults:
            arguments["dim"] = defaults["dim"]
        if not arguments.get("overwrite", True):  # Paddle's scatter then clears what it adds to.
            arguments |= {"reducer": SUM, "include_self": False}
        rest = args[len(parameters) :]
        return cls(op, like or op, library, family, arguments, rest, made, places)

    def changed(self, values: Mapping[str, Any]) -> "Call":
        """The same call with these arguments replaced or added. It never writes to its `out`."""
        args: Any = [*self.made.args]
        kwargs, says_axis = dict(self.made.kwargs), self.library in (Library.NUMPY, Library.PADDLE)
        for role, value in ({"out": None, **values} if "out" in self.places else values).items():
            place = self.places.get(role, "axis" if role == "dim" and says_axis else role)
            (kwargs if isinstance(place, str) else args)[place] = value
        call = Call.bind(self.made._replace(args=tuple(args), kwargs=kwargs))
        return replace(call, operator=self.operator)

    @property
    def primitive(self) -> Any:
        """Of an op that has the meaning of one of ours: with the options that its name fixes."""
        return OPERATIONS[self.like].primitive

    @property
    def by_element(self) -> bool:
        """Whether its index has the input's rank, and is not broadcast."""
        if self.family is Family.SCATTER:
            return not self.primitive.rule.by_row
        return self.like == "gather"

    @property
    def in_place(self) -> bool:
        if self.family is Family.SCATTER:
            return bool(self.primitive.in_place)
        return bool(self.arguments.get("in_place"))

    @property
    def table_role(self) -> str:
        """The parameter that holds what the index points into."""
        if self.family in (Family.AGGREGATE, Family.SEGMENT, Family.WITHIN_GROUPS):
            return "src"
        return "weight" if self.like == "embedding" else "input"

    @property
    def table_shape(self) -> Shape:
        return shape_of(self.arguments[self.table_role])

    @property
    def source_role(self) -> str:
        """The parameter that holds what a scatter or an aggregate reduces."""
        if self.family is Family.SCATTER:
            return str(self.primitive.name_of("source"))
        return "value" if self.family is Family.PUT else "src"

    @property
    def several(self) -> tuple[Any, ...]:
        """What an aggregate's `reduce` holds, if that is a tuple or a list."""
        names = self.arguments.get("reduce")
        is_several = self.family is Family.AGGREGATE and isinstance(names, tuple | list)
        return tuple(names or ()) if is_several else ()

    @property
    def reducers(self) -> tuple[Reducer, ...]:
        return tuple(reducer_named(name, STATISTICS) for name in self.several) or (self.reducer,)

    @property
    def reducer(self) -> Reducer:
        """Of several, the first."""
        arguments = self.arguments
        if self.several:
            return self.reducers[0]
        if "reduce" in arguments:
            name = arguments["reduce"]
            return _OTHER_REDUCERS.get(name) or reducer_named(name, STATISTICS)
        if self.family is Family.PUT and "reducer" not in arguments:
            return SUM if arguments.get("accumulate") else ASSIGN
        reducer: Reducer = arguments.get("reducer") or self.primitive.reducer
        return reducer

    @property
    def skipna(self) -> bool:
        return self.library is Library.OURS and bool(self.arguments.get("skipna"))

    @property
    def wraps(self) -> bool:
        """Whether a negative index counts from the end."""
        if self.like in ("key", "take", "take_along_axis") or self.library is Library.PADDLE:
            return True
        return self.library is Library.TORCH and self.like.startswith("index_fill")

    def ignored(self, role: str = "index") -> int | None:
        """The value of this index that takes no part."""
        _, ignored = unwrapped(self.arguments.get(role), self.arguments.get("ignore_index"))
        return None if ignored is None else int(ignored)


def _through_key(method: Callable[..., Any], x: Any, key: Any, *args: Any, **kwargs: Any) -> Any:
    return method(Selection(x, key), *args, **kwargs)


# In an index that `landing_index` returns: an entry that lands nowhere.
NOWHERE = -1


def borrow_row(array: Any) -> Array:
    """PyTorch treats a 0-d operand of these ops as one of shape (1,)."""
    return np.atleast_1d(numbers_of(array))


def borrow_index(index: Any, ignored: int | None = None) -> Array:
    """A `Groups` has its labels' shape. If it ignores another value than the call, they merge."""
    values = borrow_row(unsorted(unwrapped(index, ignored)[0]))
    if isinstance(index, Groups) and index._grouping:
        values = values.reshape(index._grouping.label_shape)
    # An empty list has no integer type of its own.
    return values if values.size else values.astype(np.int64)


def borrow_with_mask(call: Call, role: str, read: Callable[[Any], Array] | None = None) -> Array:
    """An operand, by default an index. It stays a masked array if the call skips what is masked."""
    given: Array = call.arguments[role]
    given = with_mask(given) if call.skipna and role in ("src", "weight") else given
    if call.skipna and is_masked_array(given):
        return given
    return read(given) if read else borrow_index(given, call.arguments.get("ignore_index"))


def landing_index(call: Call, role: str) -> Array:
    """The index with `NOWHERE` for what is ignored."""
    given = index = borrow_with_mask(call, role)
    if is_masked_array(given):
        given = index = np.where(np.ma.getmaskarray(given), NOWHERE, np.asarray(given, np.int64))
    if (ignored := call.ignored(role)) is not None:
        index = np.where(given == ignored, NOWHERE, index.astype(np.int64))
    return index


def dim_of(call: Call, rank: int) -> int:
    return range(rank)[as_integer(call.arguments.get("dim", 0))]


def group_count(call: Call) -> int:
    size, given = call.arguments.get("size"), call.arguments["groups"]
    if size is None and isinstance(given, Groups):
        size = given.size
    if size is None:
        groups = landing_index(call, "groups")
        size = max(int(groups.max()) + 1, 0) if groups.size else 0
    return as_integer(size)
