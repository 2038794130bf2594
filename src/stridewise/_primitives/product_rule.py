"""The gradient of a grouped product, with zeros among its factors.

A factor's gradient is the product of the others in its group. For a factor that is not zero, that
is the result divided by it. For a zero, it is the product of the non-zero factors if it is the only
zero, that times the other zero if there are two, and 0 otherwise. The other zero is kept as a term
because its own derivative is not 0: so the second order is exact too.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from .._rules.reducers import PROD, SUM, Reducer
from .algebra import Algebra, Value


class Factor(NamedTuple):
    """One array of factors, with the functions that move values to and from the groups."""

    values: Value
    # The sum or product, in each group, of an array shaped like `values`.
    collect: Callable[[Value, Reducer], Value]
    # For each of `values`, the sum of a table over the groups that it is a factor of.
    spread: Callable[[Value], Value]


def product_gradients(
    xp: Algebra, grad: Value, result: Value, factors: Sequence[Factor]
) -> list[Value]:
    def total(reducer: Reducer, of: Callable[[Value], Value]) -> Value:
        parts = (factor.collect(of(factor.values), reducer) for factor in factors)
        return reduce(operator.mul if reducer is PROD else operator.add, parts)

    def nonzero(values: Value) -> Value:
        return xp.where(values == 0, 1, values)

    whole = grad * result.conj()
    gradients = [factor.spread(whole) / nonzero(factor.values).conj() for factor in factors]
    if not any(xp.may_hold_zero(factor.values) for factor in factors):
        return gradients

    zeros = total(SUM, lambda values: xp.astype(values == 0, xp.int64))
    sum_of_zeros = total(SUM, lambda values: xp.where(values == 0, values, 0))
    rest = grad * total(PROD, nonzero).conj()
    if_pair = xp.where(zeros == 2, rest, 0)
    with_both = xp.where(zeros == 1, rest, 0) + if_pair * sum_of_zeros.conj()
    return [
        xp.where(values == 0, spread(with_both) - values.conj() * spread(if_pair), gradient)
        for (values, _, spread), gradient in zip(factors, gradients, strict=True)
    ]
