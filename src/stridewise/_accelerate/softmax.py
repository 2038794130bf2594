"""The pattern of a softmax by group, which becomes `group_softmax`:

peaks = scatter_max(scores)
powers = exp(scores - pick(peaks))
result = powers / pick(scatter_sum(powers) + eps)
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from .. import _api as ops
from .._rules.reducers import MAX, SUM
from . import declining
from .declining import LAYOUT, NOT_PLAIN, SMALL, Declined, are_plain, plain_index
from .deferred import row_index
from .effects import Effects
from .nodes import example, fresh_number, name_of, read, readers, same_shape
from .picking import FLOATS
from .spellings import pick_of, scatter_of
from .steps import FUSED, Rewrite, Step

_QUOTIENT = dict.fromkeys(["truediv", "div", "divide"], lambda input, other: (input, other))
_DIFFERENCE = dict.fromkeys(["sub", "subtract"], lambda input, other: (input, other))
_GUARDS = dict.fromkeys(["add", "add_", "iadd"], lambda input, other: other) | dict.fromkeys(
    ["clamp", "clamp_", "clamp_min", "clamp_min_"], lambda input, min: min
)
_POWER = dict.fromkeys(["exp", "exp_"], lambda input: input)
_NO_PAIR: tuple[Any, Any] = (None, None)


class _Use(NamedTuple):
    """How one of the two scatters and two picks uses its index."""

    dim: int
    by_row: bool


@dataclass
class _Fusion(Rewrite):
    """The nodes `inside` move to a graph of their own, which runs if our step declines."""

    inside: list[Node] = field(default_factory=list)

    @property
    def covers(self) -> list[Node]:
        return self.inside

    def outcome(self) -> str:
        return super().outcome() if self.step.declined else f"{FUSED} as a softmax"

    def apply(self) -> None:
        original = Graph()
        inputs = {
            x: None for node in self.inside for x in node.all_input_nodes if x not in self.inside
        }
        copies = {x: original.placeholder(f"input_{at}") for at, x in enumerate(inputs)}
        for node in self.inside:
            copies[node] = original.node_copy(node, copies.__getitem__)
        original.output(copies[self.node])
        self.step = Step("softmax", self.fast, GraphModule({}, original).forward)
        self._call_step(tuple(inputs), {})
        for node in reversed(self.inside[:-1]):
            node.replace_all_uses_with(self.operands[0])  # they ask only for the scores' outline
            node.graph.erase_node(node)


def rewrites(graph: Graph, effects: Effects) -> Iterator[Rewrite]:
    return filter(None, (_ending_at(node, effects) for node in graph.nodes))


def _ending_at(result: Node, effects: Effects) -> Rewrite | None:
    powers, divisors = read(result, _QUOTIENT) or _NO_PAIR
    shifted = read(powers, _POWER)
    scores, shifts = read(shifted, _DIFFERENCE) or _NO_PAIR
    if not same_shape(scores, result) or example(result).dtype not in FLOATS:
        return None
    inside: list[Any] = [shifted, powers, result]
    eps = torch.finfo(example(result).dtype).eps

    def behind(node: Any, changes_nothing: Callable[[Any], bool]) -> Any:
        inside.append(node)
        return behind(node.args[0], changes_nothing) if changes_nothing(node) else node

    pick_peaks = pick_of(behind(shifts, _is_detach))
    pick_sums = pick_of(behind(divisors, partial(_guards_against_zero, eps)))
    if not pick_peaks or not pick_sums:
        return None
    peaks = behind(pick_peaks.table, _is_detach)
    sums = behind(pick_sums.table, partial(_guards_against_zero, eps))
    find_peaks, add_up = scatter_of(peaks), scatter_of(sums)
    if not find_peaks or not add_up:
        return None

    source = find_peaks.source
    start = fresh_number(find_peaks.base, peaks)
    if (
        find_peaks.reducer is not MAX
        or scores not in (source, source.args[0] if _is_detach(source) else None)
        or start is None
        or (find_peaks.include_self and start != -math.inf)
        or (add_up.reducer, add_up.source, add_up.alpha) != (SUM, powers, 1)
        or fresh_number(add_up.base, sums) != 0
    ):
        return None

    inside = sorted(set(inside))
    if not _is_sealed(inside, scores, effects):
        return None
    parts = find_peaks, pick_peaks, add_up, pick_sums
    uses = [_Use(part.dim, part.by_row) for part in parts if part.dim is not None]
    if len(uses) < len(parts):
        return None
    fast = partial(_softmax, uses, effects.may_change(result))
    operands = scores, (find_peaks.base, add_up.base), tuple(part.index for part in parts)
    return _Fusion(result, fast, operands, inside=inside)


def _is_detach(node: Any) -> bool:
    return name_of(node) == "detach" and bool(node.args)


def _guards_against_zero(most: float, node: Any) -> bool:
    """As `sums + 1e-16` does. A sum that is used is at least 1, so that is lost in rounding."""
    amount = read(node, _GUARDS)
    return isinstance(amount, int | float) and 0 <= amount <= most and bool(node.args)


def _is_sealed(inside: list[Node], scores: Node, effects: Effects) -> bool:
    """Whether these nodes can all wait for the last of them, and nothing else needs the others."""
    for node in inside[:-1]:
        like_scores = same_shape(node, scores) and example(node).dtype == example(scores).dtype
        if any(user not in inside for user in (readers(node) if like_scores else node.users)):
            return False
    # A scatter's base is new, so no view of it can tell that the write comes late, or never.
    for node in inside:
        outside = [x for x in node.all_input_nodes if x not in inside]
        if node is not inside[-1] and effects.writer(outside, node, inside[-1], ignoring=inside):
            return False
    return True


def _softmax(
    uses: list[_Use],
    result_may_change: bool,
    scores: Tensor,
    bases: tuple[Tensor, Tensor],
    indices: tuple[Any, ...],
) -> Tensor | Declined:
    if declining.is_small(scores.numel(), fused=True) or not scores.ndim:
        return SMALL
    indices = tuple(map(plain_index, indices))
    if not are_plain(scores, *bases, *indices):
        return NOT_PLAIN
    if not scores.is_contiguous():
        return LAYOUT
    dim = uses[0].dim % scores.ndim
    groups, *others = (
        index if use.by_row else row_index(index, dim, scores.shape)
        for use, index in zip(uses, indices, strict=True)
    )
    size = bases[0].shape[dim] if bases[0].ndim == scores.ndim else 0
    table = (*scores.shape[:dim], size, *scores.shape[dim + 1 :]), scores.dtype
    if (
        any(use.dim % scores.ndim != dim for use in uses)
        or any((base.shape, base.dtype) != table for base in bases)
        or not all(_same_index(groups, other) for other in others)
    ):
        return Declined("its scatters and picks do not all use one index, by rows")
    # We give a group that is all -inf zeros, where this formula gives NaN.
    if not scores.detach().sum(dtype=torch.promote_types(scores.dtype, torch.float32)).isfinite():
        return Declined("a score is not finite")
    result = ops.group_softmax(scores, groups, dim=dim, size=size)
    return result.clone() if result_may_change and result.requires_grad else result


def _same_index(a: Tensor | None, b: Tensor | None) -> bool:
    if a is None or b is None or (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    return (a.data_ptr(), a.stride()) == (b.data_ptr(), b.stride()) or torch.equal(a, b)
