"""The two tensor subclasses through which an op reaches us below autograd.

`Rows` are deferred rows. `Watched` is an ordinary tensor under another type, usually the index of
a large gather or scatter. Autograd saves both as they are, so torch's own backward formulas reach
us too, with no mode active. dispatch.py says what becomes of each op.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, cast
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from .._frameworks.torch import private
from .._frameworks.torch.tensors import PlainMemory
from .._rules.layout import Layout, contiguous_layout
from . import escapes
from .expression import Expression
from .fallback import OFF_CPU, SUBCLASS, require
from .report import Line
from .views import View

# The properties that `Rows` overrides.
DATA, _REQUIRES_GRAD = (getattr(Tensor, name) for name in ("data", "requires_grad"))

# These methods read the memory without calling an op, or refuse a subclass.
NEED_MEMORY = f"""
    numpy tolist data_ptr const_data_ptr untyped_storage {private.TYPED_STORAGE}
    apply_ map_ map2_ __dlpack__ __repr__ __reduce_ex__ __deepcopy__
"""


@dataclass(eq=False)
class Call:
    """One accelerated call, with its backward pass."""

    # By id, the deferred rows that it has made, and the views of them.
    rows: WeakValueDictionary[int, Tensor] = field(default_factory=WeakValueDictionary)
    counts: set[int] = field(default_factory=set)  # how many rows each of those has
    # Set once deferred rows have met an unguarded tensor that needs a gradient. That gradient must
    # be plain, so from then on no op on deferred rows is deferred.
    eager: bool = False


@dataclass(eq=False)
class Memory:
    """What deferred rows share with their views, as ordinary tensors share a storage."""

    contents: Expression | Tensor
    call: Call
    lines: tuple[Line, ...]  # of the gathers in the expression

    def write_out(self, why: str) -> Tensor:
        if isinstance(contents := self.contents, Expression):
            values = contents.evaluate()
            # If two threads get here, both must go on with the same tensor.
            self.contents = vars(self).setdefault("_first_values", values)
            for line in self.lines:
                line.not_fused(why)
        return cast(Tensor, self.contents)


@dataclass(eq=False)
class Watch:
    """What is known of the call that a `Watched` tensor was made for."""

    call: Call
    line: Line | None
    defers: bool  # a gather by this index, or a product of this operand, gives deferred rows
    guards: bool = False  # it is no index but an operand, whose gradient a hook will make plain
    fused: bool = False  # it has scattered deferred rows

    def start_backward(self) -> None:
        """From now on, a gather by this index gives the gradient of what was scattered. That may be
        deferred only if the source was, or it could end up as a `.grad`, which must be plain."""
        self.defers, self.line = self.fused, None


class Wrapper(PlainMemory):
    __torch_function__ = private.no_torch_function
    _stridewise: Any

    def write_out(self, why: str) -> None:
        """Give this tensor real memory, if it has none yet."""

    def as_subclass(self, cls: Any) -> Any:
        self.write_out("as_subclass needs its result")
        return escapes.plain_view(self).as_subclass(cls)


def _on_plain_twin(name: str) -> Callable[..., Any]:
    def method(self: Wrapper, *args: Any, **kwargs: Any) -> Any:
        self.write_out(f"{name} needs its result")
        return getattr(escapes.twin(self), name)(*args, **kwargs)

    return method


for _name in NEED_MEMORY.split():
    if hasattr(Tensor, _name):
        setattr(Wrapper, _name, _on_plain_twin(_name))


class Watched(Wrapper):
    """It shares its memory and its version counter with the tensor that it was made from."""

    _stridewise: Watch


def watched(tensor: Tensor, watch: Watch) -> Tensor:
    result = tensor.as_subclass(Watched)
    result._stridewise = watch
    return result


def guarded(tensor: Tensor, watch: Watch) -> Tensor:
    """An operand of an op on deferred rows. Its gradient may come deferred, and is then written
    out, since it could end up as a `.grad`."""
    result = watched(tensor, watch)
    if result.requires_grad:
        result.register_hook(_written_out)
    return result


def _written_out(grad: Tensor | None) -> Tensor | None:
    # Unlike writing it out, a clone of a view computes only the view's own columns.
    is_deferred = isinstance(grad, Rows) and isinstance(grad._stridewise.contents, Expression)
    return grad.clone() if grad is not None and is_deferred else escapes.plain_gradient(grad)


class Rows(Wrapper):
    _stridewise: Memory
    # Where these rows lie in their memory, and how their expression follows from its own.
    _stridewise_view: tuple[Layout, tuple[View, ...]]
    _has_storage = _is_parameter = False

    def expression(self) -> Expression | None:
        """None once the rows have been written out."""
        rows = self._stridewise.contents
        if self._has_storage or not isinstance(rows, Expression):
            return None
        for view in self._stridewise_view[1]:
            rows = view(rows)
        return rows

    def write_out(self, why: str) -> None:
        if self._has_storage:
            return
        with private.unobserved(), torch.inference_mode(self.is_inference()):
            storage = self._stridewise.write_out(why).untyped_storage()
            shape, strides, offset = self._stridewise_view[0]
            values = torch.empty(0, dtype=self.dtype, device="cpu")
            DATA.__set__(self, values.set_(storage, offset, shape, strides))
            self._has_storage = True

    @property
    def data(self) -> Tensor:
        return DATA.__get__(self)

    @data.setter
    def data(self, values: Tensor) -> None:
        write_out_all([self, values], "its data is assigned")
        DATA.__set__(self, values)

    @property
    def requires_grad(self) -> bool:
        return bool(_REQUIRES_GRAD.__get__(self))

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self._before_becoming_a_leaf(value)
        _REQUIRES_GRAD.__set__(self, value)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        self._before_becoming_a_leaf(requires_grad)
        return Tensor.requires_grad_(self, requires_grad)

    def _become_parameter(self, value: bool) -> None:
        self.write_out("its result becomes a parameter")
        escapes.make_plain(self)
        if isinstance(self, Rows):
            self._is_parameter = value
        else:
            self.__class__ = torch.nn.Parameter

    def _before_becoming_a_leaf(self, requires_grad: bool) -> None:
        """Once autograd has tied a gradient to a leaf, the leaf can no longer be made plain."""
        if requires_grad and not self.requires_grad:
            self.write_out("its result becomes a leaf of the autograd graph")
            # `Parameter` checks that the type is still that of its argument.
            if sys._getframe(2).f_globals.get("__name__") != "torch.nn.parameter":
                escapes.make_plain(self)


setattr(Rows, private.IS_PARAMETER, property(lambda x: x._is_parameter, Rows._become_parameter))


def new_rows(expression: Expression, call: Call, lines: tuple[Line, ...]) -> Tensor:
    call.counts.add(expression.count)
    memory = Memory(expression, call, lines)
    return _rows_over(memory, expression.dtype, contiguous_layout(expression.shape), ())


def view_of(base: Rows, layout: Layout, view: View) -> Tensor:
    arguments = base._stridewise, base.dtype, layout, (*base._stridewise_view[1], view)
    if base.is_inference() == torch.is_inference_mode_enabled():
        return _rows_over(*arguments)
    with torch.inference_mode(base.is_inference()):
        return _rows_over(*arguments)


def _rows_over(
    memory: Memory, dtype: torch.dtype, layout: Layout, views: tuple[View, ...]
) -> Tensor:
    rows: Any = private.tensor_without_memory(Rows, layout, dtype)
    rows._stridewise, rows._stridewise_view = memory, (layout, views)
    memory.call.rows[id(rows)] = rows
    return rows


def rewrapped(wrapper: Wrapper, view: Tensor) -> Tensor:
    """A plain view of one that has real memory, as the same subclass."""
    with torch.inference_mode(view.is_inference()):
        result = private.retyped(type(wrapper), view)
    vars(result).update(_stridewise=wrapper._stridewise, _has_storage=True)
    if isinstance(wrapper, Rows):
        wrapper._stridewise.call.rows[id(result)] = result
    return result


def unwrapped(tensor: Tensor) -> Tensor:
    """An ordinary tensor over the same memory, for use below autograd."""
    if not isinstance(tensor, Wrapper):
        return tensor
    tensor.write_out("")
    with private.without_dispatch():
        return torch.ops.aten.alias.default(tensor)


def write_out_all(values: Iterable[Any], why: str) -> None:
    for value in values:
        if isinstance(value, Rows):
            value.write_out(why)


def check_ordinary(tensors: Iterable[Tensor]) -> None:
    """Our kernels take only dense tensors on the CPU that mean no more than their values."""
    for tensor in tensors:
        if not isinstance(tensor, Wrapper):
            require(type(tensor) in (Tensor, torch.nn.Parameter), SUBCLASS)
            require(tensor.is_cpu and tensor.layout == torch.strided, OFF_CPU)
            require(not tensor.is_nested and not tensor.is_quantized)
