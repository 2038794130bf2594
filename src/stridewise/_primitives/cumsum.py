"""The running sum of each group along a dim. Its gradient is the same sum, from the other end."""

from dataclasses import dataclass

from .._errors import DTypeError
from .._rules.dtypes import INT64, DType, is_float, native_dtype, whole
from .._rules.shapes import Shape, lying_along
from .algebra import Algebra, Value
from .grouped import OnGroups
from .primitive import Names, Plan, Spec, Values


@dataclass(frozen=True, eq=False)
class GroupCumsum(OnGroups):
    """Floats are summed in double precision. A sum of integers raises if it does not fit."""

    backwards: bool = False
    unsigned: bool = False  # unsigned integers give uint64, as in NumPy, rather than int64

    def result_dtype(self, src: DType) -> DType:
        src = native_dtype(src)
        if src.kind in "biu":
            return whole(src) if self.unsigned or src.itemsize == 8 else INT64
        if not is_float(src) and src.kind != "m":
            raise DTypeError(f"a running sum takes real numbers and timedeltas, not dtype {src}")
        return src

    def results(self, src: Shape, dim: int, dtype: DType) -> list[Spec]:
        return [Spec(src, dtype)]

    def overflow(self, dtype: DType) -> DTypeError:
        wider = "a coarser unit" if dtype.kind == "m" else "float64"
        return DTypeError(f"a group's running sum does not fit {dtype}. Convert src to {wider}")

    def needs(self, wanted: Names) -> Names:
        return frozenset({"groups", "mask", *["src"] * self.skipna})

    def gradients(
        self, xp: Algebra, plan: Plan, grad: Value, saved: Values, wanted: Names
    ) -> Values:
        mask = saved.get("mask")
        if self.skipna:
            missing = saved["src"] != saved["src"]
            mask = missing if mask is None else missing | mask
        opposite = self.along(self.dim, backwards=not self.backwards, skipna=False)
        zero = xp.full((), 0, grad.dtype)
        found = {"src": xp.run(opposite, (grad, saved["groups"], zero, mask))}
        if "fill" in wanted:
            grouped = xp.takes_part(saved["groups"], self.size, self.ignored)
            grouped = grouped.reshape(lying_along(self.dim, grad.ndim, grad.shape[self.dim]))
            summed = grouped if mask is None else grouped & ~mask
            found["fill"] = xp.sum_to(xp.where(summed, 0, grad), plan.shape("fill"))
        return found


GROUP_CUMSUM = GroupCumsum("group_cumsum")
