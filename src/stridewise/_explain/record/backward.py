"""Waits for the backward pass to reach a drawn gather or scatter."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ..steps.call import Call
from ..steps.gather_trace import Gathered
from ..steps.gradient_trace import gradient_of
from ..steps.inspection import is_paddle, values_of
from ..steps.scatter_trace import Scattered
from ..steps.signatures import Family
from ..steps.step import Record, Undrawn
from .probing import probing
from .watch import undrawn

# The operand's place in torch's graph. None where there is no such thing to ask for.
Edge = Any


def tracked_operands(call: Call) -> dict[str, Edge]:
    """Those that need a gradient. Asked before the op, which may move its input in the graph."""
    # One result's part of the gradient would pass for that of the whole call.
    if len(call.several) > 1:
        return {}
    reads = call.family in (Family.GATHER, Family.RANK)
    roles = [call.table_role] if reads else [call.source_role, "input", "weight"]
    tracked: dict[str, Edge] = {}
    for role in roles:
        operand: Any = call.arguments.get(role)
        if is_paddle(operand) and not operand.stop_gradient:
            tracked[role] = None
        elif getattr(operand, "requires_grad", False):
            tracked[role] = (operand.grad_fn, operand.output_nr) if operand.grad_fn else id(operand)
    return tracked


def await_gradients(record: Record, result: Any, edges: dict[str, Edge], hooks: ExitStack) -> None:
    """The first gradient to arrive goes into `record`. `hooks` takes the hook off again."""
    if not edges or not isinstance(record.facts, Gathered | Scattered):
        return
    if is_paddle(result):
        if not result.stop_gradient:
            hook = _hook(record, dict.fromkeys(edges))
            hooks.callback(result.register_hook(lambda grad: hook((), (grad,))).remove)
    elif (node := result.grad_fn) is not None:
        inputs = [
            id(function.variable) if hasattr(function, "variable") else (function, number)
            for function, number in node.next_functions
        ]
        # An op that is made of several leads to its operand through further nodes.
        places = {
            role: inputs.index(edge) if inputs.count(edge) == 1 else None
            for role, edge in edges.items()
        }
        hooks.callback(node.register_hook(_hook(record, places)).remove)


def _hook(record: Record, places: dict[str, int | None]) -> Callable[[Any, Any], None]:
    def arrived(operand_grads: Any, result_grads: Any) -> None:
        if record.gradients or result_grads[0] is None:
            return
        for role, place in places.items():
            with probing():
                real = None if place is None else operand_grads[place]
                if found := _traced(record, role, result_grads[0], real):
                    record.gradients[role] = found

    return arrived


def _traced(record: Record, role: str, upstream: Any, real: Any) -> Any:
    facts = record.facts
    assert isinstance(facts, Gathered | Scattered)
    # After a write through a view, the node stands for the whole base.
    if tuple(upstream.shape) != record.shape or (grad := values_of(upstream)) is None:
        return None
    try:
        found = gradient_of(
            facts, role, grad.reshape(facts.out.shape), None if real is None else values_of(real)
        )
    except Exception as error:
        return undrawn(error)
    return found or Undrawn("the step kept too little of its large operands")
