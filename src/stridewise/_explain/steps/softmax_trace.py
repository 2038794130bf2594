"""group_softmax: each result cell weighs one entry against the others of its group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._frameworks import borrow
from ..._rules.dtypes import Array, float_limits
from ..._rules.shapes import replaced
from .call import Call, Disagreement, Source
from .index_reading import NOWHERE, borrow_index, dim_of, landing_index
from .positions import Position
from .snapshot import KEPT_INDEX, Snapshot, focus_in, positions, window_around


@dataclass(frozen=True)
class Normalised:
    dim: int
    log: bool
    src: Snapshot
    groups: Snapshot
    out: Snapshot
    members: dict[int, Array]  # For each entry in the window, the entries of its group.
    focus: Position | None
    kept_groups: Array | None

    @classmethod
    def trace(cls, call: Call, focus: Position | None) -> "Normalised":
        source, groups = borrow(call.arguments["src"]), landing_index(call, "groups")
        dim, log = dim_of(call, source.ndim), bool(call.arguments.get("log"))
        focus = focus_in(source.shape, focus)
        window = window_around(source.shape, focus)
        members = {entry: _members(groups, entry) for entry in window[dim]}
        expected = {
            at: _log_share(source[at], source[replaced(at, dim, members[at[dim]])])
            for at in positions(window)
        }
        return cls(
            dim,
            log,
            Snapshot.of(source, window),
            Snapshot.of(borrow_index(call.arguments["groups"]), (window[dim],)),
            Snapshot(source.shape, window, expected),
            members,
            focus,
            groups.copy() if groups.size <= KEPT_INDEX else None,
        )

    def checked(self, result: Any) -> "Normalised":
        values = borrow(result)
        real = self.out.retaken(values)
        if real is None:
            raise Disagreement
        found, logs = (np.array([*one.values.values()], float) for one in (real, self.out))
        slack = float(float_limits(values.dtype).eps) ** 0.5
        with np.errstate(all="ignore"):
            expected = logs if self.log else np.exp(logs)
            if not np.allclose(found, expected, slack, slack, equal_nan=True):
                raise Disagreement
        return replace(self, out=real)

    def sources(self, at: Position) -> list[Source] | None:
        entry = at[self.dim]
        if entry in self.members:
            members = self.members[entry]
        elif self.kept_groups is None:
            return None
        else:
            members = _members(self.kept_groups, entry)
        return [("src", replaced(at, self.dim, member)) for member in members.tolist()]


def _members(groups: Array, entry: int) -> Array:
    group = groups.item(entry)
    return np.empty(0, np.int64) if group == NOWHERE else np.flatnonzero(groups == group)


def _log_share(score: Any, scores: Array) -> float:
    if not scores.size or score == -np.inf:
        return -np.inf
    with np.errstate(all="ignore"):
        return float(float(score) - np.logaddexp.reduce(scores.astype(float)))
