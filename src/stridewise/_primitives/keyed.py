"""A gather and a scatter by a whole key, as in `x[1:, rows, cols]`.

Each is its plain twin, by row, on the view that the key's slices make, with the indexed dims taken
as one. A backend combines the index arrays as it goes, so that no flat index need be written out.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .._errors import DTypeError, ShapeError
from .._rules.dtypes import check_integers, check_movable, native_dtype
from .._rules.index_rule import BY_ROW, NOWHERE, nowhere_if
from .._rules.keys import Key
from .._rules.reducers import ASSIGN, REDUCERS, SUM, Reducer, Vjp, refuse_reducer
from .._rules.shapes import Shape, broadcast_shape, is_empty
from .._rules.symbols import surely
from .algebra import Algebra, Value
from .gather import check_fill, fill_role
from .last_entry import LAST_ENTRY
from .primitive import Bounds, Names, Plan, Primitive, Role, Spec, Values
from .scatter_gradients import gradients_by_row


@dataclass(frozen=True, eq=False)
class Keyed(Primitive):
    key: Key = Key()  # noqa: RUF009 (it is a tuple)
    ignored: int | None = None  # an entry takes no part if any of its index arrays has this value

    leading: ClassVar[dict[str, Role]]  # the operands before the index arrays

    @cached_property
    def indices(self) -> list[str]:
        return [f"index {number}" for number in range(len(self.key.indexed))]

    @cached_property
    def ignored_each(self) -> list[int | None]:
        """The ignored value of each index array."""
        return [self.ignored if each.given else None for each in self.key.indexed]

    @cached_property
    def roles(self) -> dict[str, Role]:  # type: ignore[override]
        fill = {} if self.updates else fill_role(self.ignored)
        return self.leading | dict.fromkeys(self.indices, Role.INDEX) | fill

    def name_of(self, operand: str) -> str:
        return (
            self.key.indexed[self.indices.index(operand)].name
            if operand in self.indices
            else operand
        )

    def index_shape(self, plan: Plan) -> Shape:
        return self.key.index_shape([plan.shape(name) for name in self.indices])

    def _checked(self, indices: tuple[Spec, ...]) -> tuple[Shape, list[Bounds]]:
        """The shape of what the key names, and the bounds of its index arrays."""
        bounds = []
        for name, index, each, size, ignored in zip(
            self.indices,
            indices,
            self.key.indexed,
            self.key.indexed_sizes,
            self.ignored_each,
            strict=True,
        ):
            check_integers(each.name, index.dtype)
            bounds.append(Bounds(name, each.named_dim, size, wraps=True, ignored=ignored))
        common = self.key.index_shape([index.shape for index in indices])
        # Broadcast to nothing, an index names nothing, and so has no values to be wrong.
        return self.key.around(common), [] if is_empty(common) else bounds

    def _gather(self, xp: Algebra, table: Value, saved: Values) -> Value:
        indices = (saved[name] for name in self.indices)
        fill = () if self.ignored is None else (0,)
        primitive = KEYED_GATHER.along(0, key=self.key, ignored=self.ignored)
        return xp.run(primitive, (table, *indices, *fill))

    def _scatter(
        self, xp: Algebra, start: Value, values: Value, reducer: Reducer, saved: Values
    ) -> Value:
        primitive = KEYED_SCATTER.along(0, key=self.key, ignored=self.ignored, reducer=reducer)
        return xp.run(primitive, (start, values, *(saved[name] for name in self.indices)))


@dataclass(frozen=True, eq=False)
class KeyedGather(Keyed):
    leading: ClassVar = {"input": Role.TABLE}

    def plan(self, input: Spec, *indices_and_fill: Spec) -> Plan:
        count = len(self.indices)
        shape, bounds = self._checked(indices_and_fill[:count])
        check_movable(input.dtype)
        check_fill(input, *indices_and_fill[count:])
        return self._planned(0, (input, *indices_and_fill), Spec(shape, input.dtype), bounds=bounds)

    def needs(self, wanted: Names) -> Names:
        return frozenset(self.indices)

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        zeros = xp.full(plan.shape("input"), 0, grad.dtype)
        return {"input": self._scatter(xp, zeros, grad, SUM, saved)}


@dataclass(frozen=True, eq=False)
class KeyedScatter(Keyed):
    reducer: Reducer = ASSIGN

    leading: ClassVar = {"input": Role.TABLE, "values": Role.VALUES}
    updates: ClassVar = True

    def plan(self, input: Spec, values: Spec, *indices: Spec) -> Plan:
        if self.reducer not in REDUCERS or self.reducer.averages:
            refuse_reducer(self.reducer)
        shape, bounds = self._checked(indices)
        self.reducer.check(input.dtype)
        if not np.can_cast(values.dtype, native_dtype(input.dtype), "safe"):
            raise DTypeError(
                f"values of {values.dtype} cannot be cast safely to {input.dtype}; convert them"
            )
        if broadcast_shape([trimmed(values.shape, len(shape)), shape]) != shape:
            raise ShapeError(f"values of shape {values.shape} do not broadcast to shape {shape}")
        return self._planned(0, (input, values, *indices), input, bounds=bounds)

    def needs(self, wanted: Names) -> Names:
        reads_values = self.reducer.vjp in (Vjp.PRODUCT, Vjp.WINNER)
        return frozenset([*self.indices, *(["input", "values", "result"] if reads_values else [])])

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        shape = self.key.around(self.index_shape(plan))
        if self.reducer.vjp is Vjp.LINEAR or is_empty(shape):
            to_input = grad
            to_entries = self._gather(xp, grad, saved) if "values" in wanted else None
        else:
            to_input, to_entries = self._through_entries(xp, plan, grad, saved, wanted)
        if "values" not in wanted:
            return {"input": to_input}
        to_values = xp.sum_to(xp.widen(to_entries), trimmed(plan.shape("values"), len(shape)))
        is_real = plan.operands["values"].dtype.kind != "c"
        return {"input": to_input, "values": to_values.real if is_real else to_values}

    def _through_entries(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> tuple[Value, Value]:
        """Each entry takes a copy of its slot, and entries that share a slot use the last one's.
        On those copies, this is a plain scatter by row."""
        index_shape = self.index_shape(plan)
        shape, flat = self.key.around(index_shape), self.key.around((math.prod(index_shape),))
        tables = {"grad": grad} | {name: saved[name] for name in saved.keys() & {"input", "result"}}
        copies = {
            name: self._gather(xp, table, saved).reshape(flat) for name, table in tables.items()
        }
        if "values" in saved:
            values = saved["values"].reshape(trimmed(plan.shape("values"), len(shape)))
            copies["source"] = xp.broadcast_to(xp.astype(values, grad.dtype), shape).reshape(flat)

        rule = BY_ROW.ignoring(nowhere_if(self.ignored))
        slot_count = math.prod(self.key.indexed_sizes)
        last_entry = LAST_ENTRY.along(0, size=slot_count, ignored=rule.ignored)
        last = xp.run(last_entry, (self._slots(xp, index_shape, saved),))

        names = frozenset("source" if name == "values" else name for name in wanted)
        found = gradients_by_row(xp, self.reducer, self.key.place, last, rule, copies, names)
        to_input = None
        if "input" in wanted:  # a slot that the key does not name passes its gradient through
            named = xp.gather(xp.astype(found["input"], grad.dtype), self.key.place, last, rule)
            to_input = self._scatter(xp, grad, named.reshape(shape), ASSIGN, saved)
        return to_input, found["source"].reshape(shape) if "values" in wanted else None

    def _slots(self, xp: Algebra, index_shape: Shape, saved: Values) -> Value:
        """The index arrays as one flat index."""
        indices = [xp.astype(saved[name], xp.int64) for name in self.indices]
        slots: Any = xp.zeros(index_shape, xp.int64)
        for index, size in zip(indices, self.key.indexed_sizes, strict=True):
            slots = slots * size + index % (1 if surely(size == 0) else size)
        for index, ignored in zip(indices, self.ignored_each, strict=True):
            slots = slots if ignored is None else xp.where(index == ignored, NOWHERE, slots)
        return xp.broadcast_to(slots, index_shape).reshape(-1)


KEYED_GATHER = KeyedGather("at")
KEYED_SCATTER = KeyedScatter("at")


def trimmed(values: Shape, ndim: int) -> Shape:
    """As in any assignment, values may have extra leading dims of size 1."""
    extra = max(len(values) - ndim, 0)
    return values[extra:] if math.prod(values[:extra]) == 1 else values
