"""The two tensor subclasses through which an op reaches us below autograd.

`Rows` are deferred rows. `Watched` is an ordinary tensor under another type, usually the index of
a large gather or scatter. Autograd saves both as they are, so torch's own backward formulas reach
us too, with no mode active. dispatch.py says what becomes of each op.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, cast
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from .._frameworks.torch import private
from .._frameworks.torch.tensors import PlainMemory
from .._rules.layout import row_major
from . import escapes
from .expression import Expression
from .fallback import OFF_CPU, SUBCLASS, require
from .report import Line

# By id, the deferred rows that one accelerated call has made, and the views of them.
Made: TypeAlias = WeakValueDictionary[int, Tensor]

# The properties that `Rows` overrides.
DATA, _REQUIRES_GRAD = (getattr(Tensor, name) for name in ("data", "requires_grad"))

# These methods read the memory without calling an op, or refuse a subclass.
NEED_MEMORY = f"""
    numpy tolist data_ptr const_data_ptr untyped_storage {private.TYPED_STORAGE}
    apply_ map_ map2_ __dlpack__ __repr__ __reduce_ex__ __deepcopy__
"""


@dataclass(eq=False)
class Memory:
    """What deferred rows share with their views, as ordinary tensors share a storage."""

    contents: Expression | Tensor
    made: Made
    lines: tuple[Line, ...]  # of the gathers in the expression
    # Set once these rows have met a plain tensor of their size that needs a gradient. That gradient
    # is computed from them and must be plain, so from then on no op on them is deferred.
    eager: bool = False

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

    made: Made
    line: Line | None
    defers: bool  # a gather by this index gives deferred rows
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


class Rows(Wrapper):
    _stridewise: Memory
    _has_storage = False

    def expression(self) -> Expression | None:
        """None once the rows have been written out."""
        contents = self._stridewise.contents
        if self._has_storage or not isinstance(contents, Expression):
            return None
        return contents.reshaped(tuple(self.shape))

    def write_out(self, why: str) -> None:
        if self._has_storage:
            return
        with private.unobserved(), torch.inference_mode(self.is_inference()):
            storage = self._stridewise.write_out(why).untyped_storage()
            values = torch.empty(0, dtype=self.dtype, device="cpu").set_(
                storage, 0, self.shape, row_major(self.shape)
            )
            DATA.__set__(self, values)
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
        self.__class__ = torch.nn.Parameter  # type: ignore[assignment]

    def _before_becoming_a_leaf(self, requires_grad: bool) -> None:
        """Once autograd has tied a gradient to a leaf, the leaf can no longer be made plain."""
        if requires_grad and not self.requires_grad:
            self.write_out("its result becomes a leaf of the autograd graph")
            # `Parameter` checks that the type is still that of its argument.
            if sys._getframe(2).f_globals.get("__name__") != "torch.nn.parameter":
                escapes.make_plain(self)


setattr(Rows, private.IS_PARAMETER, property(lambda rows: False, Rows._become_parameter))


def new_rows(memory: Memory, expression: Expression, base: Tensor | None = None) -> Tensor:
    """`base` is the tensor of which these rows are a view."""
    if base is not None and base.is_inference() != torch.is_inference_mode_enabled():
        with torch.inference_mode(base.is_inference()):
            return new_rows(memory, expression)
    rows: Any = private.tensor_without_memory(Rows, expression.shape, expression.dtype)
    rows._stridewise = memory
    memory.made[id(rows)] = rows
    return rows


def rewrapped(wrapper: Wrapper, view: Tensor) -> Tensor:
    """A plain view of one that has real memory, as the same subclass."""
    with torch.inference_mode(view.is_inference()):
        result = private.retyped(type(wrapper), view)
    vars(result).update(_stridewise=wrapper._stridewise, _has_storage=True)
    if isinstance(wrapper, Rows):
        wrapper._stridewise.made[id(result)] = result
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
