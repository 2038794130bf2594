"""The table of torch's pointwise ops, each as a formula in the evaluator's instructions.

A formula takes the ATen op's own arguments, with a `Value` for each tensor and a Python number for
each scalar. It gives a `Value`, or raises `Fallback`.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from .expression import Apply, Constant, Expression
from .fallback import require

Operand: TypeAlias = "Value | float"


class Value:
    """An expression with operators. All of a formula's values have one shape, and are computed in
    one dtype."""

    def __init__(self, node: Expression, dtype: torch.dtype) -> None:
        self.node, self.dtype = node, dtype

    def like(self, other: Operand) -> "Value":
        return other if isinstance(other, Value) else Value(Constant(self.node, other), self.dtype)

    def apply(self, name: str, *others: Operand, scalar: float = 0) -> "Value":
        operands = (self.like(other).node for other in others)
        return Value(Apply(name, self.dtype, self.node, *operands, scalar=scalar), self.dtype)

    def __add__(self, other: Operand) -> "Value":
        return (
            self.apply("add", other)
            if isinstance(other, Value)
            else self.apply("shift", scalar=other)
        )

    def __mul__(self, other: Operand) -> "Value":
        return (
            self.apply("mul", other)
            if isinstance(other, Value)
            else self.apply("scale", scalar=other)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("sub", other) if isinstance(other, Value) else self + -float(other)

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> "Value":
        return self.like(other) / self

    def __neg__(self) -> "Value":
        return self * -1

    def __lt__(self, other: Operand) -> "Value":
        return self.apply("lt", other)

    def __le__(self, other: Operand) -> "Value":
        return self.apply("le", other)

    def __gt__(self, other: Operand) -> "Value":
        return self.like(other) < self

    def __ge__(self, other: Operand) -> "Value":
        return self.like(other) <= self


def _instruction(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.apply(name, *others)


_exp, _log, _sqrt, _erf, _tanh, _sigmoid, _where = map(
    _instruction, ("exp", "log", "sqrt", "erf", "tanh", "sigmoid", "where")
)


def _times(alpha: float, x: Any) -> Any:
    return x if alpha == 1 else x * alpha


def _clamp(x: Value, min: Any = None, max: Any = None) -> Value:
    x = x if min is None else x.like(min).apply("maximum", x)
    return x if max is None else x.like(max).apply("minimum", x)


_POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: _sqrt,
    -0.5: lambda x: 1 / _sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _power(x: Value, exponent: float) -> Value:
    # Torch takes these as roots, which differ at -0.0 and -inf, for every dtype but float16.
    is_power = exponent % 1 and x.node.dtype is torch.float16
    return (
        _POWERS[exponent](x)
        if exponent in _POWERS and not is_power
        else x.apply("pow", scalar=exponent)
    )


def _silu_backward(grad: Value, x: Value) -> Value:
    sigmoid = _sigmoid(x)
    return grad * sigmoid * (1 + x * (1 - sigmoid))


_CUBIC, _TANH_SCALE = 0.044715, math.sqrt(2 / math.pi)


def _gelu_curve(x: Value, approximate: str) -> Value:
    """Twice the normal distribution function, less 1."""
    if approximate == "tanh":
        return _tanh(_TANH_SCALE * (x + _CUBIC * (x * x * x)))
    return _erf(x * math.sqrt(0.5))


def _gelu_backward(grad: Value, x: Value, approximate: str = "none") -> Value:
    curve = _gelu_curve(x, approximate)
    if approximate == "tanh":
        density = (1 - curve * curve) * (0.5 * _TANH_SCALE) * (1 + 3 * _CUBIC * (x * x))
    else:
        density = _exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return grad * (0.5 * (1 + curve) + x * density)


def _elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    below = _times(alpha * scale, _times(input_scale, x).apply("expm1"))
    return _where(x <= 0, below, _times(scale, x))


def _elu_backward(
    grad: Value, alpha: float, scale: float, input_scale: float, is_result: bool, x: Value
) -> Value:
    derivative = (
        x + alpha * scale if is_result else _times(alpha * scale, _exp(_times(input_scale, x)))
    )
    return _where(x > 0, _times(scale, grad), _times(input_scale, grad) * derivative)


def _softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    if beta == 1:
        return x.apply("softplus", scalar=threshold)
    return _where(x * beta > threshold, x, (x * beta).apply("softplus", scalar=math.inf) / beta)


def _softplus_backward(grad: Value, x: Value, beta: float, threshold: float) -> Value:
    return _times(beta, x).apply("softplus_backward", grad, scalar=threshold)


def _leaky_relu_backward(grad: Value, x: Value, slope: float, is_result: bool) -> Value:
    require(slope >= 0 or not is_result)
    return x.apply("leaky_relu", grad, scalar=slope)


def _is_true(x: Value) -> Value:
    return x.apply("ne", 0)


# By ATen's names. "Tensor" and "Scalar" overloads that share a formula are named once, with "*".
FORMULAS: dict[str, Callable[..., Value]] = {
    "add.*": lambda x, y, alpha=1: x + _times(alpha, y),
    "sub.*": lambda x, y, alpha=1: x - _times(alpha, y),
    "rsub.*": lambda x, y, alpha=1: y - _times(alpha, x),
    "mul.*": lambda x, y: x * y,
    "div.*": lambda x, y: x / y,
    "neg": lambda x: -x,
    "abs": _instruction("abs"),
    "sgn": lambda x: (x > 0) - (x < 0),
    "maximum": _instruction("maximum"),
    "minimum": _instruction("minimum"),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "hardtanh_backward": lambda grad, x, low, high: _where((x > low) * (x < high), grad, 0),
    "where.self": _where,
    "masked_fill.Scalar": lambda x, mask, value: _where(mask, value, x),
    "eq.*": _instruction("eq"),
    "ne.*": _instruction("ne"),
    "lt.*": lambda x, y: x < y,
    "le.*": lambda x, y: x <= y,
    "gt.*": lambda x, y: x > y,
    "ge.*": lambda x, y: x >= y,
    "logical_not": lambda x: x.apply("eq", 0),
    "logical_and": lambda x, y: _is_true(x) * _is_true(y),
    "logical_or": lambda x, y: _is_true(x).apply("maximum", _is_true(y)),
    "exp": _exp,
    "expm1": _instruction("expm1"),
    "log": _log,
    "sqrt": _sqrt,
    "rsqrt": _POWERS[-0.5],
    "reciprocal": _POWERS[-1],
    "pow.Tensor_Scalar": _power,
    "relu": _instruction("relu"),
    "threshold_backward": lambda grad, x, limit: x.apply("threshold", grad, scalar=limit),
    "leaky_relu": lambda x, slope=0.01: x.apply("leaky_relu", x, scalar=slope),
    "leaky_relu_backward": _leaky_relu_backward,
    "sigmoid": _sigmoid,
    "sigmoid_backward": lambda grad, result: result.apply("sigmoid_backward", grad),
    "tanh": _tanh,
    "tanh_backward": lambda grad, result: grad * (1 - result * result),
    "silu": lambda x: x * _sigmoid(x),
    "silu_backward": _silu_backward,
    "gelu": lambda x, approximate="none": x * 0.5 * (1 + _gelu_curve(x, approximate)),
    "gelu_backward": _gelu_backward,
    "elu": _elu,
    "elu_backward": _elu_backward,
    "softplus": _softplus,
    "softplus_backward": _softplus_backward,
}
# These give bools, and read a number in the dtype of the tensor that it is compared with.
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
