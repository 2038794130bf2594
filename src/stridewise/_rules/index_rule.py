"""How an index addresses a table, and so how the shapes of a table, index and source must fit."""

from typing import NamedTuple

from .._errors import ShapeError
from .shapes import Shape, is_empty, replaced

# What marks an ignored entry in the indices that we make ourselves.
NOWHERE = -1

_ANY_INDEX = "; sw.at(x)[index] takes an index of any shape, or a tuple of them"


class IndexRule(NamedTuple):
    # By row, the index is 1-D and each value names a whole slice along `dim`, as in `index_add`.
    # By element, it has the table's rank and each value names one element, as in `scatter_add`.
    by_row: bool
    ignored: int | None = None  # an entry whose index has this value takes no part

    def ignoring(self, value: int | None) -> "IndexRule":
        return IndexRule(self.by_row, value)

    @property
    def source_name(self) -> str:
        """What PyTorch calls the values that are scattered."""
        return "source" if self.by_row else "src"

    def entries_shape(self, table: Shape, dim: int, index: Shape) -> Shape:
        """The shape of what the index names in the table, once it is known to fit."""
        if self.by_row:
            if len(index) > 1:
                raise ShapeError(f"index must be 1-D, but has shape {index}{_ANY_INDEX}")
            return replaced(table or (1,), dim, index[0] if index else 1)
        if not is_empty(index):  # an empty index names nothing, and need not have the table's rank
            _check_within(index, "input", table, dim)
        return index or (1,)

    def check_source(self, source: Shape, table: Shape, dim: int, index: Shape) -> None:
        """By row, the source has one slice an index value. By element, it covers the index."""
        entries = self.entries_shape(table, dim, index)
        if not self.by_row:
            if not is_empty(index):
                _check_within(index, self.source_name, source, None)
        elif (source or (1,)) != entries:
            raise ShapeError(
                f"source has shape {source}, but {entries[dim]} indices along dim {dim} of an "
                f"input of shape {table} need {entries}; values broadcast in "
                "sw.at(x)[index].add(values) and the like"
            )


BY_ROW = IndexRule(by_row=True)
BY_ELEMENT = IndexRule(by_row=False)


def nowhere_if(ignored: int | None) -> int | None:
    """What to ignore in an index of ours that was made from one with this ignored value."""
    return None if ignored is None else NOWHERE


def _check_within(index: Shape, name: str, other: Shape, dim: int | None) -> None:
    """The index has `other`'s rank, and is no larger on any dim but `dim`."""
    if (len(index) or 1) != (len(other) or 1):
        raise ShapeError(
            f"index has {len(index)} dims but {name} has {len(other)} (shapes {index} and "
            f"{other}); they must match, as nothing is broadcast{_ANY_INDEX * (dim is not None)}"
        )
    for d, size in enumerate(index or (1,)):
        if d != dim and size > (other[d] if other else 1):
            raise ShapeError(
                f"index of shape {index} is larger than {name} of shape {other} on dim {d}"
            )
