"""What the primitives share that read each group's values, rather than reduce them as they come."""

from dataclasses import dataclass
from typing import Any, ClassVar

from .._errors import DTypeError, ShapeError
from .._rules.alignment import ENTRY, Axes, columns_and
from .._rules.dtypes import Array, DType, converts, is_number, native_dtype
from .._rules.literals import fit
from .._rules.shapes import Shape, broadcast_shape
from .entries import check_one_group_each, entry_count, entry_dim
from .primitive import Bounds, Plan, Primitive, Role, Spec


@dataclass(frozen=True, eq=False)
class OnGroups(Primitive):
    """A value takes no part if its group is `ignored`, if the mask, which broadcasts, is set, or
    with `skipna` if it is NaN or NaT. `fill` stands where the result has no value. Without one,
    that is NaN or NaT, and if the dtype has neither the call raises."""

    size: int = 0  # the number of groups
    ignored: int | None = None
    skipna: bool = False

    roles: ClassVar = {
        "src": Role.TABLE,
        "groups": Role.INDEX,
        "fill": Role.VALUES,
        "mask": Role.VALUES,
    }
    optional: ClassVar = frozenset({"fill", "mask"})

    def result_dtype(self, src: DType) -> DType:
        """Raises for a dtype that the op does not take."""
        raise NotImplementedError

    def results(self, src: Shape, dim: int, dtype: DType) -> list[Spec]:
        raise NotImplementedError

    def fill_shape(self, result: Shape) -> Shape:
        """What `fill` must broadcast to."""
        return ()

    def fitted(self, operand: str, literal: Any, like: DType) -> Array:
        return fit(operand, literal, self.result_dtype(like))

    def axes(self, ranks: dict[str, int]) -> dict[str, Axes]:
        rank = ranks["src"]
        fill = columns_and(None, self.dim, rank)[max(0, rank - ranks.get("fill", 0)) :]
        return {"src": columns_and(ENTRY, self.dim, rank), "groups": (ENTRY,), "fill": fill}

    def plan(self, src: Spec, groups: Spec, fill: Spec | None, mask: Spec | None) -> Plan:
        dim, dtype = entry_dim(src.shape, self.dim), self.result_dtype(src.dtype)
        check_one_group_each(entry_count("groups", groups), src.shape, dim)
        results = self.results(src.shape, dim, dtype)
        if fill is not None:
            if not converts(fill.dtype, dtype):
                raise DTypeError(f"fill has dtype {fill.dtype}, but the result has {dtype}")
            _check_broadcasts("fill", fill.shape, self.fill_shape(results[0].shape))
        if mask is not None:
            if mask.dtype.kind != "b":
                raise DTypeError(f"a mask must hold bools, not {mask.dtype}")
            _check_broadcasts("the mask", mask.shape, src.shape)
        bounds = [Bounds("groups", dim, self.size, ignored=self.ignored)]
        return self._planned(dim, (src, groups, fill, mask), *results, bounds=bounds)


def _check_broadcasts(name: str, shape: Shape, target: Shape) -> None:
    if broadcast_shape([shape, target]) != target:
        wanted = f"does not broadcast to {target}" if target else "is not a scalar's"
        raise ShapeError(f"{name} has shape {shape}, which {wanted}")


def ordered_dtype(dtype: DType, what: str) -> DType:
    """The dtype in native byte order, if it is a real number's or a time's."""
    dtype = native_dtype(dtype)
    if dtype.kind == "c":
        raise DTypeError(f"{dtype} numbers have no order, so no {what}")
    if not is_number(dtype) and dtype.kind not in "mM":
        raise DTypeError(f"cannot take the {what} of dtype {dtype}")
    return dtype
