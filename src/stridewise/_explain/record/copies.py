"""Counts the bytes that a call copied where no step says so, and notices writes that are lost."""

import re
import sys
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .. import arrays
from ..arrays import Placement, is_array, nbytes_of, placement_of, storage_holder
from ..ops.advice import Advice, Fix
from ..ops.call import Call
from ..ops.signatures import JOINING, is_basic
from ..step import Step
from .callers import Caller, Span, running_span

# In PyTorch, NumPy or Paddle. Each copies its first argument, unless the result lies on that.
_JOINING = f"{JOINING} append block_diag"
_SPREADING = "repeat tile pad roll flip fliplr flipud rot90 expand expand_as broadcast_to"
_DROPPING = "delete insert compress extract"
_CONVERTING = (
    "to type type_as astype cast float double half bfloat16 long int short char byte bool cpu "
    "cuda tensor as_tensor to_tensor array asarray"
)
COPYING_OPS = frozenset(f"{_JOINING} {_SPREADING} {_DROPPING} {_CONVERTING}".split())


def bytes_in_copy(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> int:
    """Of an op whose result is either a copy of its first argument, or a view of it."""
    given = args[0] if args else next(iter(kwargs.values()), None)
    if not is_array(result) or result is given:
        return 0
    if isinstance(given, list | tuple):
        return nbytes_of(result) if any(map(is_array, given[:1])) else 0
    old, new = (placement_of(given), placement_of(result)) if is_array(given) else (None, None)
    if old is None or new is None or new.storage_id == old.storage_id:
        return 0
    # One library's array may wrap another's memory.
    return 0 if _address(result) == _address(given) != 0 else nbytes_of(result)


def _address(array: Any) -> int:
    return int(array.data_ptr() if hasattr(array, "data_ptr") else array.ctypes.data)


def bytes_assigned(target: Any, value: Any) -> int:
    """Of `copy_`, or an assignment to a slice. `x[1:] += v` ends by assigning a view to itself."""
    if not is_array(value) or storage_holder(value) is storage_holder(target):
        return 0
    return nbytes_of(target)


REMEMBERED_GATHERS = 4
_PRODUCTS = frozenset(["matmul", "__rmatmul__", "linear"])
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}
COMPOSITES = _PRODUCTS | _ATTENTION | {"einsum", "tensordot", "bilinear", "cross_entropy"}
_GATHERING = {"index", "index_select", "gather"}
_COPYING = _GATHERING | {"clone", "_to_copy", "copy_", "cat", "stack", "repeat"}


def may_hide_copies(op: str, args: tuple[Any, ...]) -> bool:
    """A `matmul` of transposed heads, say, first makes them contiguous. Only a dispatch mode sees
    that. It is slow, and changes how some ops run, so it is on for the `COMPOSITES` alone, and not
    for their commonest calls, which are known to copy nothing."""
    if op not in COMPOSITES:
        return False
    torch, tensors = sys.modules["torch"], [*filter(arrays.has_storage, args)]
    if op not in _PRODUCTS or not tensors or torch.is_autocast_enabled(tensors[0].device.type):
        return True
    batched = [x for x in tensors if x.ndim > 2]
    return len({x.shape[:-2] for x in batched}) > 1 or not all(x.is_contiguous() for x in batched)


@cache
def copy_counter() -> Any:
    """Makes a context that adds up `bytes_copied`."""
    from ..._frameworks.torch import private  # which imports torch

    base: Any = private.DispatchMode
    if base is None:  # then such copies go uncounted
        return partial(nullcontext, SimpleNamespace(bytes_copied=0))

    class CopyCounter(base):  # type: ignore[misc]
        bytes_copied = 0

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # Or the first call would import the compiler, which takes seconds.

        def __torch_dispatch__(
            self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **(kwargs or {}))
            # Under a tracer, a size may be a symbol.
            if function.overloadpacket.__name__ in _COPYING and type(result.numel()) is int:
                self.bytes_copied += result.numel() * result.element_size()
            return result

    return CopyCounter


_WRITING_OPERATOR = re.compile(
    "__(setitem|i(add|sub|mul|div|truediv|floordiv|mod|pow|and|or|xor|lshift|rshift))__"
)
# These end in an underscore and leave the elements alone.
_NOT_A_WRITE = re.compile(
    "(requires_grad|detach|share_memory|t|transpose|swapaxes|swapdims|squeeze|unsqueeze"
    "|as_strided|resize|resize_as|rename|set)_"
)


@cache
def writes_in_place(op: str) -> bool:
    if op.endswith("__"):
        return bool(_WRITING_OPERATOR.fullmatch(op))
    by_numpy = op in ("fill", "put", "put_along_axis") or op.endswith(".at")
    return by_numpy or (op.endswith("_") and not _NOT_A_WRITE.fullmatch(op))


class _Copy(NamedTuple):
    memory: weakref.ref[Any]
    original: weakref.ref[Any]
    step: Step


class LostWrites:
    """Notices a write into a copy, where the original was surely meant. It keeps no array alive."""

    def __init__(self) -> None:
        self.copies: dict[int, _Copy] = {}  # Made by reshapes, by the id of their memory's holder.
        self.gathers: dict[Span, tuple[int, Step]] = {}  # The latest, with that id.
        self.just_copied = False  # The op before made a copy, so the next write matters.
        self._suspect: tuple[Callable[[], Any], Step, str] | None = None

    def note_reshape(self, original: Any, result: Any, step: Step) -> None:
        holder, copies = storage_holder(result), self.copies
        key, self.just_copied = id(holder), True
        memory = weakref.ref(holder, lambda _: copies.pop(key, None))
        copies[key] = _Copy(memory, weakref.ref(storage_holder(original)), step)

    def note_gather(self, result: Any, step: Step, span: Span) -> None:
        """A gather is known to copy, so only a write in the same expression is a mistake."""
        self.gathers.pop(span, None)
        self.gathers[span], self.just_copied = (id(storage_holder(result)), step), True
        if len(self.gathers) > REMEMBERED_GATHERS:
            del self.gathers[next(iter(self.gathers))]

    def note_write(self, target: Any, op: str, result: Any, caller: Caller) -> None:
        if not is_array(target):
            return
        holder, line, span = storage_holder(target), caller.line, running_span(caller.frame)
        writer = f"{'The assignment' if op.endswith('__') else op} at {line} writes into the copy"
        if (copy := self.copies.pop(id(holder), None)) and copy.original() is not None:
            made = f"that this {copy.step.op} made, so the original does not change."
            _warn(copy.step, f"{writer} {made}")
        for at, (memory, step) in self.gathers.items():
            if memory == id(holder) and span.holds(at):
                text = f"{writer} that this step made, and the copy is then dropped, so the "
                text += "original does not change. Only one pair of brackets writes into it."
                if not isinstance(target, np.ndarray):
                    self._suspect = weakref.ref(holder), step, text
                elif result is None:  # A weak reference would keep the array from being resized.
                    _warn(step, text)

    def settle(self) -> None:
        """Called before each op. A write into a gather's result is lost if nothing can read it."""
        self.just_copied = False
        if self._suspect is not None:
            (memory, step, warning), self._suspect = self._suspect, None
            if memory() is None:
                _warn(step, warning)


def _warn(step: Step, warning: str) -> None:
    if warning not in step.warnings:
        step.warnings.append(warning)


class Swaps:
    """Notices `m[0], m[1] = m[1], m[0]`, whose right side holds views and not copies."""

    def __init__(self) -> None:
        self._last: tuple[Span, Any, Placement | None, Placement | None] | None = None

    def check(self, call: Call, span: Span) -> Advice | None:
        last, self._last = self._last, None
        if call.op != "__setitem__" or not is_array(value := call.arguments["value"]):
            return None
        target, key = call.arguments["input"], call.arguments["key"]
        may_share = arrays.is_paddle(value) or storage_holder(value) is storage_holder(target)
        if not may_share or not is_basic(key, call.library):
            return None
        written, read = placement_of(target[key]), placement_of(value)
        self._last = span, key, read, written
        if not last or last[2:] != (written, read) or written == read:
            return None
        if last[0] == span or last[0].start[0] != span.start[0]:
            return None
        swap = f"{{input}}[[{last[1]}, {key}]] = {{input}}[[{key}, {last[1]}]]"
        code = f"{{input}}[[{key}, {last[1]}]]"
        fixes = [Fix({"key": f"[{last[1]}, {key}]", "value": code}, swap)] * (type(key) is int)
        why = f"This swap loses a {'row' if type(key) is int else 'slice'}: its right side holds "
        why += "views, and the first assignment has written over the one that this one reads."
        return Advice(why, fixes)
