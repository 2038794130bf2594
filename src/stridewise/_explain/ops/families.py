"""For each family of ops: how a call is traced, what it warns of, and why it may have failed."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..._api.groups import Groups
from ..._rules.rich_arrays import is_masked_array
from ..arrays import Placement, dtype_name, values_of
from ..positions import Position
from ..render.scene import Drawing, grid
from ..snapshot import Snapshot
from ..step import Facts, Site, draw
from . import aggregate, broadcast, groups, indices, scatter
from .advice import Advice, Finder, Fix, roles_of, spelled
from .call import Call, borrow_index
from .gather import Gathered, unpaired_rows
from .indices import INDEX_MISTAKES, BadIndex, find_bad_index
from .rearrange import trace_rearranging, unequal_inputs
from .reductions import trace_one_hot, trace_reduction, wrong_labels
from .scatter import Scattered, ScatterOperands
from .signatures import Family
from .views import LAYOUT_MISTAKES, bad_view, ignored_strides, missing_dim, moved_dim

_INDICES = "index|groups|take|mask|condition|target|label|edges"
_ARRAY_ROLES = re.compile(rf"({_INDICES}|input|weight|source|src|values?|other)\d*")
MOST_OPERANDS_SHOWN = 6


class Handler(NamedTuple):
    # Before the op, for one that may overwrite its operands: facts that have `checked(result)`.
    before: Callable[[Call, Position | None], Gathered | Scattered] | None = None
    after: Callable[[Call, Any, Position | None], Facts] | None = None  # Given what it returned.
    warnings: Sequence[Finder] = ()  # Run before the op, on every call.
    notes: Sequence[Finder] = ()  # Run before the op, if the step is kept.
    # A wrong dim, shape or kind of index. Until that is mended, an index's values mean little.
    mistakes: Sequence[Finder] = (*LAYOUT_MISTAKES, *INDEX_MISTAKES)


def _scatter(read: Callable[[Call], ScatterOperands], *finders: Sequence[Finder]) -> Handler:
    return Handler(lambda call, focus: Scattered.trace(read(call), focus), None, *finders)


_GATHER_NOTES = unpaired_rows, indices.integer_mask
_AGGREGATE_NOTES = aggregate.several_results, groups.group_keys
_PUT_WARNINGS = indices.crossed_indices, scatter.repeats_in_key, scatter.dropped_fractions
HANDLERS = {
    Family.GATHER: Handler(Gathered.trace, warnings=indices.WARNINGS, notes=_GATHER_NOTES),
    Family.RANK: Handler(after=Gathered.trace_ranking),
    Family.SCATTER: _scatter(scatter.read_scatter, [*indices.WARNINGS, *scatter.WARNINGS]),
    Family.PUT: _scatter(scatter.read_scatter, _PUT_WARNINGS, [indices.integer_mask]),
    Family.AGGREGATE: _scatter(aggregate.read_aggregate, (), _AGGREGATE_NOTES),
    Family.SEGMENT: _scatter(aggregate.read_segment),
    Family.WITHIN_GROUPS: Handler(after=groups.trace_within_groups, notes=[groups.group_keys]),
    Family.GROUPING: Handler(after=groups.trace_grouping, mistakes=[]),
    # `Watch` traces the layout ops, since it has read where their arrays lie.
    Family.REORDER: Handler(warnings=[moved_dim]),
    Family.RESTRIDE: Handler(),
    Family.RESIZE: Handler(warnings=[ignored_strides]),
    Family.REARRANGE: Handler(
        after=trace_rearranging,
        mistakes=[unequal_inputs, *LAYOUT_MISTAKES, indices.wrong_mask, broadcast.unequal_sizes],
    ),
    Family.REDUCE: Handler(after=trace_reduction, mistakes=[missing_dim]),
    Family.ONE_HOT: Handler(after=trace_one_hot, mistakes=[wrong_labels]),
    Family.BROADCAST: Handler(
        after=broadcast.trace_broadcast,
        warnings=[broadcast.crossed_column],
        mistakes=[broadcast.unequal_sizes],
    ),
    Family.MATMUL: Handler(mistakes=[broadcast.unequal_inner_sizes]),
    Family.LOSS: Handler(mistakes=[wrong_labels]),
}


def findings(call: Call, finders: Iterable[Finder]) -> Iterator[Advice]:
    for find in finders:
        try:
            advice = find(call)
        except Exception:  # The call lacks what this one reads, or is wrong in another way.
            continue
        if advice:
            yield advice


def is_still_wrong(call: Call) -> bool:
    """Asked before a fix is run, since Paddle would follow an index that is out of range."""
    return bool(find_bad_index(call) or any(findings(call, HANDLERS[call.family].warnings)))


@dataclass(frozen=True)
class BadCall(Facts):
    """A failure that has no picture of its own: the operands, beside the op's message."""

    operands: dict[str, Snapshot]


@draw.register
def _draw(facts: BadCall, site: Site) -> Drawing:
    grids = [grid(role, site.names, kept) for role, kept in facts.operands.items()]
    return Drawing("These are the arrays that it was given." if grids else "", grids=grids)


def diagnose(
    call: Call, placement: Placement | None, bad_index: tuple[BadIndex, Advice] | None
) -> tuple[Facts, Advice]:
    if placement is not None and (found := bad_view(call, placement)):
        return found
    misfit = next(findings(call, HANDLERS[call.family].mistakes), None)
    if bad_index and not misfit:
        return bad_index
    operands = {}
    for role, given in roles_of(call).items():
        if _ARRAY_ROLES.fullmatch(role) and given is not None:
            given = borrow_index(given) if isinstance(given, Groups) else given
            values = given if is_masked_array(given) and not given.dtype.names else values_of(given)
            if values is not None and not values.dtype.hasobject:
                operands[role] = values
    shown = {role: Snapshot.near(x) for role, x in islice(operands.items(), MOST_OPERANDS_SHOWN)}
    facts = "; ".join(f"{r} is {operands[r].dtype} of shape {operands[r].shape}" for r in shown)
    others = findings(call, [_unwritable, _mixed_dtypes, indices.narrow_index])
    plain = Advice(facts and f"{facts}.", aggregate.option_fixes(call))
    return BadCall(shown), misfit or next(others, plain)


def _unwritable(call: Call) -> Advice | None:
    target = call.arguments["input"]
    if not call.in_place and not call.op.endswith("_"):
        return None
    if getattr(target, "requires_grad", False) and target.is_leaf:
        return Advice("input is a leaf that needs a gradient, so autograd must keep its values.")
    is_read_only = isinstance(target, np.ndarray) and not target.flags.writeable
    return Advice("input is read-only, as after broadcast_to.") if is_read_only else None


def _mixed_dtypes(call: Call) -> Advice | None:
    role = next(r for r in (call.source_role, "other", "weight") if r in call.arguments)
    own, other = (dtype_name(call.arguments[name]) for name in ("input", role))
    if not hasattr(call.arguments[role], "dtype") or own == other or call.like == "embedding":
        return None
    # Floats are never turned into integers, and a layer's weight is left as it is.
    changed, dtype = ("input", other) if "int" in own or role == "weight" else (role, own)
    conversions = f"to({call.library.value}.{dtype})", f"astype(np.{dtype})"
    fix = Fix({changed: f"{{{changed}}}.{spelled(call.arguments[changed], *conversions)}"})
    return Advice(f"input holds {own} and {role} holds {other}.", [fix])
