"""Follows one drawn op from just before it runs to its outcome, and into the backward pass."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from ..._errors import UnsupportedError
from ..._rules.literals import LITERALS
from ..arrays import Placement, is_array, is_paddle, nbytes_of, placement_of, values_of
from ..ops.advice import BadCall
from ..ops.aggregate import Normalised
from ..ops.call import Call, is_basic
from ..ops.families import Failure, advice_for, diagnose, index_warnings, misfit_in, operands_of
from ..ops.gather import Gathered, pairing_notes
from ..ops.gradients import gradient_of
from ..ops.indices import BadIndex, find_bad_index
from ..ops.lookup import key_arrays, key_items
from ..ops.resize import Resized, resize_warnings
from ..ops.scatter import Scattered
from ..ops.signatures import LAYOUT_FAMILIES, Family
from ..ops.views import Laid, Viewed, reshape_warnings
from ..snapshot import Position
from ..step import Disagreement, Facts, Record, Undrawn
from .copies import bytes_assigned
from .torch_calls import probing

_Before = Gathered | Scattered | Normalised | Laid | BadIndex | Undrawn | None


class Watch:
    """Nothing here may raise into the user's code: what cannot be traced is left undrawn."""

    def __init__(self, call: Call, focus: Position | None) -> None:
        self.call = call
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.made: Placement | None = None  # Of a layout op's result.
        self._placement: Placement | None = None
        self.in_place = call.in_place
        self.index_effect = "in place" if self.in_place else "copy"  # Known before the op runs.
        self._focus = focus
        self._before: _Before = None
        try:
            if call.family not in LAYOUT_FAMILIES:
                self.warnings = index_warnings(call)
            elif call.op.endswith("_") and call.op != "__getitem__":  # It changes that layout.
                placement = self.placement
                if call.family is Family.RESIZE and placement is not None:
                    self._before = Laid.around(call.arguments["input"], placement, None)
        except Exception as error:
            # Most often the arguments are wrong, and the op is about to say so better.
            self._before = undrawn(error)

    @property
    def placement(self) -> Placement | None:
        """Of a layout op's input. It is read when first asked for, which a loop seldom does."""
        if self._placement is None and self.call.family in LAYOUT_FAMILIES:
            # A list has no layout, and that of a temporary array could pass for the result's.
            array = self.call.arguments.get("input", ())
            with suppress(Exception):
                self._placement = None if isinstance(array, LITERALS) else placement_of(array)
        return self._placement

    def look_before(self) -> None:
        """Trace an index op, while its operands still hold their old values."""
        try:
            self._before = find_bad_index(self.call) or self._trace()
        except Exception as error:
            self._before = undrawn(error)

    def _trace(self) -> _Before:
        call = self.call
        if call.family is Family.GATHER:
            gathered = Gathered.trace(call, self._focus)
            self.notes = pairing_notes(call, gathered.addressing)
            return gathered
        if call.family is Family.SOFTMAX:
            return Normalised.trace(call, self._focus)
        if call.family is Family.RANK:
            return None
        if len(call.several) > 1:
            names = ", ".join(reducer.name for reducer in call.reducers)
            self.notes = [f"out is the first of the results ({names}). All reduce these entries."]
        return Scattered.trace(operands_of(call), self._focus)

    def roles(self) -> dict[str, Any]:
        """The arguments, and the arrays within a key, by the names that a picture gives them."""
        call = self.call
        if call.like != "key" or isinstance(self._before, Undrawn):
            return call.arguments
        items = key_items(call)
        return call.arguments | {role: items[n] for n, (role, _) in key_arrays(call).items()}

    def result_among(self, returned: Any) -> Any:
        if returned is None:  # As from an assignment.
            return self.call.arguments["input"]
        # With return_arg, topk and the like, the values come first.
        return returned[0] if isinstance(returned, tuple | list) else returned

    def cost(self, returned: Any) -> tuple[str, int] | None:
        """What kind of work it was, and the bytes copied. None if it is not a step after all."""
        call, old, result = self.call, self.placement, self.result_among(returned)
        if call.family not in LAYOUT_FAMILIES:
            results = returned if call.several else [result]
            return self.index_effect, 0 if self.in_place else sum(map(nbytes_of, results))
        new = self.made = placement_of(result) if old and is_array(result) else None
        if old is None or new is None:
            return None
        if call.family is Family.RESIZE:
            self.warnings = resize_warnings(old.layout, new.layout)
            if new.storage_size > old.storage_size:
                return "storage moved", old.storage_size * old.itemsize
            return "same storage", 0
        if call.family is Family.REORDER and new.itemsize == old.itemsize:
            self.warnings = reshape_warnings(call.op, old.layout.shape, new.layout.shape)
        if new.storage_id == old.storage_id and call.arguments.get("out") is None:
            return "view", 0
        return ("copy", new.nbytes) if call.family is Family.REORDER else None

    def bytes_assigned(self) -> int:
        """An assignment to a slice makes no new array, and still copies."""
        call = self.call
        if call.op != "__setitem__" or not is_array(value := call.arguments["value"]):
            return 0
        target, key = call.arguments["input"], call.arguments["key"]
        return bytes_assigned(target[key], value) if is_basic(key, call.library) else 0

    def facts(self, returned: Any) -> Facts:
        try:
            return self._look_after(returned)
        except Exception as error:
            return undrawn(error)

    def _look_after(self, returned: Any) -> Facts:
        call, before, result = self.call, self._before, self.result_among(returned)
        if isinstance(before, Undrawn):
            return before
        if isinstance(before, BadIndex):  # Paddle checks few of its indices.
            value = before.index.values[before.first]
            return Undrawn(
                f"{before.role} holds {value}, which is out of range, yet nothing raised"
            )
        if call.family is Family.RANK:
            before = Gathered.trace_ranking(call, returned, self._focus)
        if isinstance(before, Gathered | Scattered | Normalised):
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
        return Viewed.trace(array, old, result, new, in_order, self._focus)

    def failure(self) -> Failure:
        call = self.call
        try:
            if self._before is None and call.family not in LAYOUT_FAMILIES:
                self.look_before()
            if isinstance(self._before, BadIndex) and not misfit_in(call):
                return self._before
            return diagnose(call, self.placement)
        except Exception:
            return BadCall({}, advice_for(call))


def _has_other_order(call: Call) -> bool:
    """Whether NumPy's `order` is given, and is not "C"."""
    options = call.arguments.get("order"), *call.rest
    return any(isinstance(option, str) and option != "C" for option in options)


def undrawn(error: Exception) -> Undrawn:
    if isinstance(error, Disagreement):
        return Undrawn("its result is not what a plain loop over its arguments gives")
    if isinstance(error, UnsupportedError):
        return Undrawn("its values are not in a dense array on the CPU")
    return Undrawn(f"its arguments could not be read ({type(error).__name__}: {error})")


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
