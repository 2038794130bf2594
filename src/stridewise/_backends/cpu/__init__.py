"""The native kernels, on NumPy views of the operands' own memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..._frameworks import FRAMEWORKS, NUMPY, Framework
from ..._native.interrupts import stoppable, unstoppable
from ..._primitives.aggregate import Aggregate
from ..._primitives.copy import Copy
from ..._primitives.cumsum import GroupCumsum
from ..._primitives.gather import Gather
from ..._primitives.keyed import KeyedGather, KeyedScatter
from ..._primitives.last_entry import LastEntry
from ..._primitives.nunique import GroupNunique
from ..._primitives.primitive import Plan, Primitive, Spec
from ..._primitives.quantile import GroupQuantile
from ..._primitives.row_dot import RowDot
from ..._primitives.scatter import Scatter
from ..._primitives.softmax import GroupSoftmax
from ..._primitives.topk import GroupTopk
from ..._primitives.winners import Winners
from ..._rules.dtypes import Array
from ..backend import Backend, Execute, signature
from . import aggregate, composed, grouped, keyed_blocks, moves, reductions
from .overlap import check_target
from .results import Kernel, into_new_arrays, into_target, written_last

# A call whose arrays hold fewer bytes is too short to gain from the choice of threads.
_SURELY_SERIAL = 64 << 10
# One that moves fewer than this is over before Ctrl-C could matter.
_SURELY_BRIEF = 16 << 20


class CpuBackend(Backend):
    def adopt(self, name: str, array: Any, first: Any) -> Array:
        return FRAMEWORKS[type(array)].borrow(array)

    def adopt_target(self, out: Any) -> Array:
        framework = FRAMEWORKS[type(out)]
        framework.check_writable(out)
        _check_footprint("out", out)
        return framework.borrow(out)

    def check_updatable(self, primitive: Primitive, first: Any) -> None:
        _check_footprint("input", first)

    def prepare(self, plan: Plan, framework: Framework, target: Spec | None) -> Execute:
        kind = type(plan.primitive)
        if target is None:
            execute = into_new_arrays(plan, framework, _KERNELS[kind](plan))
        else:
            execute = into_target(plan, framework, _KERNELS_FOR_TARGETS[kind](plan), target)
        nbytes = sum(spec.nbytes for spec in [*plan.operands.values(), *plan.results])
        if target is None and _traffic(plan) >= _SURELY_BRIEF:
            execute = partial(stoppable, execute)
        elif target is not None and not _writes_at_once(plan) and nbytes >= _SURELY_SERIAL:
            execute = partial(unstoppable, execute)
        if not framework.has_autograd or nbytes < _SURELY_SERIAL:
            return execute

        def on_frameworks_threads(arrays: Sequence[Any], target: Any) -> tuple[Any, ...]:
            with framework.threads():
                return execute(arrays, target)

        return on_frameworks_threads

    def compute(
        self,
        primitive: Primitive,
        *arrays: Any,
        out: Array | None = None,
        framework: Framework = NUMPY,
    ) -> Any:
        """Run a primitive on NumPy arrays, with no gradients. Several results come as a tuple."""
        key = signature(primitive, framework, arrays, out)
        program = self.programs.get(key) or self.add_program(key, primitive, framework, arrays, out)
        results = program.execute(arrays, out)
        return results[0] if len(results) == 1 else results


def _writes_at_once(plan: Plan) -> bool:
    """Whether one native call writes the whole target. Ctrl-C then waits by itself."""
    op = plan.primitive
    return isinstance(op, Copy | Gather) or (isinstance(op, Scatter) and op.in_place)


def _traffic(plan: Plan) -> int:
    """About how many bytes a call moves. Of a table, only the rows that are named count."""
    specs = [*(spec for name, spec in plan.operands.items() if name != "input"), *plan.results]
    nbytes = sum(spec.nbytes for spec in specs)
    if isinstance(plan.primitive, Gather | KeyedGather):
        return nbytes
    # An index may name the same large row many times over.
    table = next(iter(plan.operands.values()))
    return nbytes + sum(
        max(plan.shape(each.name), default=1) * table.nbytes // max(each.size, 1)
        for each in plan.bounds
    )


def _check_footprint(name: str, target: Any) -> None:
    """A lazily conjugated tensor is borrowed as a copy, which hides whether it overlaps itself."""
    framework = FRAMEWORKS[type(target)]
    if framework.has_autograd:
        check_target(name, framework.footprint(target))


CPU = CpuBackend()

_KERNELS: dict[type[Primitive], Callable[[Plan], Kernel]] = {
    Copy: moves.copy,
    Gather: moves.gather,
    Scatter: lambda plan: reductions.scatter(plan, CPU.compute),
    KeyedGather: keyed_blocks.gather,
    KeyedScatter: keyed_blocks.scatter,
    Aggregate: lambda plan: aggregate.aggregate(plan, CPU.compute),
    RowDot: reductions.row_dot,
    GroupSoftmax: lambda plan: composed.group_softmax(plan, CPU.compute),
    GroupQuantile: grouped.quantile,
    GroupNunique: grouped.nunique,
    GroupTopk: grouped.topk,
    GroupCumsum: grouped.cumsum,
    Winners: lambda plan: composed.winners(plan, CPU.compute),
    LastEntry: moves.last_entry,
}
# These kernels may allocate or raise after their first write, or need a contiguous result.
_KERNELS_FOR_TARGETS = _KERNELS | {
    Aggregate: lambda plan: aggregate.aggregate(plan, CPU.compute, into_target=True),
    GroupQuantile: lambda plan: written_last(grouped.quantile(plan)),
    GroupNunique: lambda plan: written_last(grouped.nunique(plan)),
}


_OVERWRITE = Copy(out_name="the target")


def copy_into(target: Array, source: Array) -> None:
    """Overwrite `target` with a `source` of the same shape and dtype."""
    CPU.compute(_OVERWRITE, source, out=target)
