"""A Tensor's operators."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._backends.cpu import copy_into
from .._errors import DTypeError, ShapeError
from .._listening import named, observed
from .core import Core
from .elementwise import compute, operand
from .promotion import cast, category_of
from .user_data import NESTED, NUMBERS

T = TypeVar("T", bound=Core)

# A framework's tensor is not among them: its gradient would be dropped.
OPERANDS = (Core, np.ndarray, *NUMBERS, *NESTED)


def _method(name: str, function: Callable[..., Any], form: str = "") -> Any:
    function.__name__, function.__qualname__ = f"__{form}{name}__", f"Tensor.__{form}{name}__"
    return observed(function, name)


def _unary(name: str, ufunc: np.ufunc) -> Callable[[T], T]:
    def apply(self: T) -> T:
        return self._wrap(compute(ufunc, self._borrow()))

    method: Callable[[T], T] = _method(name, apply)
    return method


def _binary(name: str, ufunc: np.ufunc, *, reflected: bool = False) -> Callable[[T, Any], T]:
    def apply(self: Core, other: Any) -> Any:
        if not isinstance(other, OPERANDS):
            return NotImplemented
        operands = (self._borrow(), operand(other))
        return self._wrap(compute(ufunc, *(operands[::-1] if reflected else operands)))

    method: Callable[[T, Any], T] = _method(name, apply, "r" if reflected else "")
    return method


def _in_place(name: str, ufunc: np.ufunc) -> Callable[[T, Any], T]:
    def apply(self: Core, other: Any) -> Any:
        if not isinstance(other, OPERANDS):
            return NotImplemented
        target = self._borrow()
        result = compute(ufunc, target, operand(other))
        if category_of(result.dtype) > category_of(target.dtype):
            raise DTypeError(f"a result of {result.dtype} cannot be kept in {target.dtype}")
        if result.shape != target.shape:
            raise ShapeError(f"a result of shape {result.shape} cannot replace {self.shape}")
        copy_into(target, cast(result, target.dtype))
        return self

    method: Callable[[T, Any], T] = _method(name, apply, "i")
    return method


def _three_forms(name: str, ufunc: np.ufunc) -> tuple[Callable[[T, Any], T], ...]:
    return _binary(name, ufunc), _binary(name, ufunc, reflected=True), _in_place(name, ufunc)


class Arithmetic(Core):
    __slots__ = ()

    # Above NumPy's scalars and below its arrays: the array on the left decides the result's kind.
    __array_priority__ = -1.0

    __add__, __radd__, __iadd__ = _three_forms("add", np.add)
    __sub__, __rsub__, __isub__ = _three_forms("sub", np.subtract)
    __mul__, __rmul__, __imul__ = _three_forms("mul", np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _three_forms("truediv", np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _three_forms("floordiv", np.floor_divide)
    __mod__, __rmod__, __imod__ = _three_forms("mod", np.remainder)
    __pow__, __rpow__, __ipow__ = _three_forms("pow", np.power)
    __and__, __rand__, __iand__ = _three_forms("and", np.bitwise_and)
    __or__, __ror__, __ior__ = _three_forms("or", np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _three_forms("xor", np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _three_forms("lshift", np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _three_forms("rshift", np.right_shift)
    __matmul__ = _binary("matmul", np.matmul)
    __rmatmul__ = _binary("matmul", np.matmul, reflected=True)

    __eq__ = _binary("eq", np.equal)  # type: ignore[assignment]
    __ne__ = _binary("ne", np.not_equal)  # type: ignore[assignment]
    __lt__ = _binary("lt", np.less)
    __le__ = _binary("le", np.less_equal)
    __gt__ = _binary("gt", np.greater)
    __ge__ = _binary("ge", np.greater_equal)
    __hash__ = object.__hash__

    __neg__ = _unary("neg", np.negative)
    __pos__ = _unary("pos", np.positive)
    __abs__ = _unary("abs", np.absolute)
    __invert__ = _unary("invert", np.invert)

    @named("in")
    def __contains__(self, value: Any) -> bool:
        return bool(compute(np.equal, self._borrow(), operand(value)).any())
