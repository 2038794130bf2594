"""pandas' and xarray's arrays label their axes, and our ops pair elements by position. So operands
whose labels disagree are refused, rather than paired wrongly."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

from .._errors import ShapeError
from .dataframes import library_of

# For each dim of an operand, a key that it shares with the dims that it is paired with, or None.
Axes: TypeAlias = tuple[Hashable, ...]
ENTRY = "entry"


def columns_and(key: Hashable, dim: int, rank: int) -> Axes:
    """`key` at `dim`. Any other dim is paired with the same dim of the other operands."""
    return tuple(key if d == dim % rank else d for d in range(rank))


class Labelling(NamedTuple):
    """An array's dim names and indexes, each None where it has none. It holds no values."""

    names: tuple[Hashable, ...]
    indexes: tuple[Any, ...]


def is_labelled(value: Any) -> bool:
    """A Series, a DataFrame or an array of xarray's."""
    has_axes = hasattr(type(value), "axes") or hasattr(type(value), "dims")
    return has_axes and hasattr(type(value), "ndim") and library_of(value) in ("pandas", "xarray")


def labelling_of(value: Any) -> Labelling | None:
    if not is_labelled(value):
        return value if isinstance(value, Labelling) else None
    if library_of(value) == "pandas":
        return Labelling((None,) * value.ndim, tuple(value.axes))
    return Labelling(value.dims, tuple(map(getattr(value, "indexes", {}).get, value.dims)))


class _Axis(NamedTuple):
    operand: str
    labelling: Labelling
    dim: int

    @property
    def name(self) -> Hashable:
        return self.labelling.names[self.dim]


def check_aligned(operands: Mapping[str, Any], axes: Mapping[str, Axes]) -> None:
    """An operand is an array of any kind, or a `Labelling`."""
    paired: dict[Hashable, list[_Axis]] = {}
    for name, array in operands.items():
        if labelling := labelling_of(array):
            for dim, key in enumerate(axes.get(name, ())[: len(labelling.names)]):
                axis = _Axis(name, labelling, dim)
                for other in paired.setdefault(key, []) if key is not None else ():
                    _check_pair(other, axis)
                paired.setdefault(key, []).append(axis)


def _check_pair(first: _Axis, second: _Axis) -> None:
    if None not in (first.name, second.name) and first.name != second.name:
        table, other = sorted([first, second], key=lambda axis: -len(axis.labelling.names))
        fix = "Rename or transpose the dims so that they agree"
        if other.name in table.labelling.names and len(other.labelling.names) == 1:
            fix = f"Pass dim={table.labelling.names.index(other.name)}"
        raise ShapeError(
            f"{other.operand} lies along {other.name!r}, but would be paired with "
            f"{table.name!r}, dim {table.dim} of {table.operand}. {fix}"
        )
    ours, theirs = (axis.labelling.indexes[axis.dim] for axis in (first, second))
    # Lengths that differ are for the op itself to judge.
    if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
        return
    align = f"{second.operand}.reindex_like({first.operand})"
    if second.name is None:
        labels = f"{first.operand}.{'index' if first.name or not first.dim else 'columns'}"
        align = f"{second.operand}.reindex({labels})"
    raise ShapeError(
        f"{first.operand} and {second.operand} have different labels, or another order of them, "
        f"and would be paired by position. Align them, as by {align} if no label repeats, or pass "
        "their .to_numpy() if position is what you mean"
    )
