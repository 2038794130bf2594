"""Follows one drawn op from just before it runs to its outcome, and into the backward pass."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import numpy as np

from ..._api.groups import Groups
from ..._errors import UnsupportedError
from ..._rules.literals import LITERALS
from .. import arrays
from ..arrays import Placement, is_array, is_paddle, nbytes_of, placement_of, values_of
from ..ops.advice import Advice, suggestion
from ..ops.call import Call, borrow_index
from ..ops.families import HANDLERS, BadCall, diagnose, findings, is_still_wrong
from ..ops.gather import Gathered
from ..ops.gradients import gradient_of
from ..ops.indices import BadIndex, find_bad_index
from ..ops.scatter import Scattered
from ..ops.signatures import LAYOUT_FAMILIES, Family, is_basic
from ..ops.views import Laid, Resized, Viewed
from ..positions import Position
from ..render.scene import Note
from ..step import NEW_ARRAY, Disagreement, Facts, Record, Undrawn
from .copies import COPYING_OPS, bytes_assigned, bytes_in_copy
from .torch_calls import probing

T = TypeVar("T")


class Watch:
    """Nothing here may raise into the user's code: what cannot be traced is left undrawn."""

    def __init__(self, call: Call, focus: Position | None) -> None:
        self.call = call
        self.made: Placement | None = None  # Of a layout op's result.
        self._placement: Placement | None = None
        self._focus, self._handler = focus, HANDLERS[call.family]
        self._before: Facts | Laid | None = None
        self._bad_index: tuple[BadIndex, Advice] | None = None
        self._notes: list[Advice] = []
        self._unchanged = call  # With its operands as they were before the op.
        self.unreadable = arrays.unreadable_in([*call.arguments.values(), *call.rest])
        self.doubts = [] if self.unreadable else [*findings(call, self._handler.warnings)]
        # Known before the op runs.
        self.effect = "in place" if call.in_place else "copy"
        if call.family.is_minor and not call.in_place and call.op not in COPYING_OPS:
            self.effect = NEW_ARRAY
        if self.unreadable:
            name = self.unreadable.__name__
            self._before = Undrawn(f"to read its {name} would run that object's own code")
        elif call.family in LAYOUT_FAMILIES and call.op.endswith("_") and call.like != "key":
            placement = self.placement  # Now, since the op changes it.
            if call.family is Family.RESIZE and placement is not None:
                self._before = _traced(Laid.around, call.arguments["input"], placement, None)

    @property
    def placement(self) -> Placement | None:
        """Of a layout op's input. It is read when first asked for, which a loop seldom does."""
        if self._placement is None and self.call.family in LAYOUT_FAMILIES and not self.unreadable:
            # A list has no layout, and that of a temporary array could pass for the result's.
            array = self.call.arguments.get("input", ())
            with suppress(Exception):
                self._placement = None if isinstance(array, LITERALS) else placement_of(array)
        return self._placement

    def look_before(self) -> None:
        """Trace an index op, while its operands still hold their old values."""
        call, handler = self.call, self._handler
        if self.unreadable:
            return
        try:
            self._notes = [*findings(call, handler.notes)]
            self._bad_index = find_bad_index(call)
            if handler.before and not self._bad_index:
                self._before = _traced(handler.before, call, self._focus)
            elif handler.after and call.in_place:
                given = {r: x for r, x in call.arguments.items() if is_array(x)}
                self._unchanged = call.changed({r: arrays.copy_of(x) for r, x in given.items()})
        except Exception as error:
            # Most often the arguments are wrong, and the op is about to say so better.
            self._before = _undrawn(error)

    def worded(self, advice: Advice) -> str:
        return f"{advice.why} {suggestion(self.call, advice.fixes, is_still_wrong, {})}".rstrip()

    def notes(self) -> list[Note]:
        return [Note("note", self.worded(advice)) for advice in self._notes]

    def result_among(self, returned: Any) -> Any:
        if returned is None:  # As from an assignment.
            return self.call.arguments["input"]
        if isinstance(returned, Groups):
            return borrow_index(returned)
        # With return_arg, topk and the like, the values come first.
        return returned[0] if isinstance(returned, tuple | list) else returned

    def cost(self, returned: Any) -> tuple[str, int] | None:
        """What kind of work it was, and the bytes copied. None if it is not a step after all."""
        call, old, result = self.call, self.placement, self.result_among(returned)
        if call.family is Family.REARRANGE and result is not returned:  # It was cut into pieces.
            size = sum(bytes_in_copy(*call.made[3:], piece) for piece in returned)
            return "copy" if size else "view", size
        if call.family not in LAYOUT_FAMILIES:
            results = returned if call.several else [result]
            return self.effect, sum(map(nbytes_of, results)) if self.effect == "copy" else 0
        new = self.made = placement_of(result) if old and is_array(result) else None
        if old is None or new is None:
            return None
        if call.family is Family.RESIZE:
            if new.storage_size > old.storage_size:
                return "storage moved", old.storage_size * old.itemsize
            return "same storage", 0
        if new.storage_id == old.storage_id and call.arguments.get("out") is None:
            return "view", 0
        return ("copy", new.nbytes) if call.family is Family.REORDER else None

    def bytes_assigned(self) -> int:
        """An assignment to a slice makes no new array, and still copies."""
        call = self.call
        value = call.arguments.get("value")
        if call.op != "__setitem__" or self.unreadable or not is_array(value):
            return 0
        target, key = call.arguments["input"], call.arguments["key"]
        return bytes_assigned(target[key], value) if is_basic(key, call.library) else 0

    def facts(self, returned: Any) -> Facts:
        return _traced(self._look_after, returned)

    def _look_after(self, returned: Any) -> Facts:
        call, before, result = self.call, self._before, self.result_among(returned)
        if isinstance(before, Undrawn):
            return before
        if self._bad_index:  # Paddle checks few of its indices.
            bad = self._bad_index[0]
            value = bad.index.values[bad.first]
            return Undrawn(f"{bad.role} holds {value}, which is out of range, yet nothing raised")
        if self._handler.after:
            return self._handler.after(self._unchanged, returned, self._focus)
        if isinstance(before, Gathered | Scattered):
            return before.checked(result)
        old, new, array = self.placement, self.made, call.arguments.get("input")
        if old is None or new is None or array is None:
            raise Disagreement
        if isinstance(before, Laid):
            zeroed = type(result).__module__.startswith("stridewise")
            return Resized.trace(before, result, new, zeroed, self._focus)
        if getattr(array, "dtype", result.dtype) != result.dtype:
            verb = "reads the same bytes as" if new.storage_id == old.storage_id else "converts to"
            return Undrawn(f"it {verb} {result.dtype}")
        in_order = call.family is Family.REORDER
        if call.op in ("reshape", "ravel", "flatten") and _has_other_order(call):
            if new.storage_id != old.storage_id:
                return Undrawn("it reads its input in another order than row by row")
            in_order = False
        return Viewed.trace(array, old, result, in_order, self._focus)

    def failure(self) -> tuple[Facts, Advice]:
        if self._before is None and self._bad_index is None:
            self.look_before()
        with suppress(Exception):
            if not self.unreadable:
                return diagnose(self.call, self.placement, self._bad_index)
        return BadCall({}), Advice("")


def _has_other_order(call: Call) -> bool:
    """Whether NumPy's `order` is given, and is not "C"."""
    options = call.arguments.get("order"), *call.rest
    return any(isinstance(option, str) and option != "C" for option in options)


def _traced(trace: Callable[..., T], *args: Any) -> T | Undrawn:
    try:
        with np.errstate(all="ignore"):
            return trace(*args)
    except Exception as error:
        return _undrawn(error)


def _undrawn(error: Exception) -> Undrawn:
    if isinstance(error, Disagreement):
        return Undrawn("its result is not what a plain loop over its arguments gives")
    if isinstance(error, UnsupportedError):
        return Undrawn("its values are not in a dense array on the CPU")
    return Undrawn(f"its arguments could not be read ({type(error).__name__}: {error})")


# The operand's place in torch's graph. None where there is no such thing to ask for.
Edge = Any
_TOO_LARGE = Undrawn("the step kept too little of its large operands")


def tracked_operands(call: Call) -> dict[str, Edge]:
    """Those that need a gradient. Asked before the op, which may move its input in the graph."""
    # One result's part of the gradient would pass for that of the whole call.
    if len(call.several) > 1 or call.family.is_minor:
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
                # After a write through a view, the node stands for the whole base.
                if tuple(result_grads[0].shape) != record.shape:
                    return
                if (upstream := values_of(result_grads[0])) is not None:
                    real = None if real is None else values_of(real)
                    found = _traced(gradient_of, record.facts, role, upstream, real)
                    record.gradients[role] = found or _TOO_LARGE

    return arrived
