"""The number of distinct values in each group along a dim. All NaNs count as one value."""

from dataclasses import dataclass

from .._errors import DTypeError
from .._rules.dtypes import INT64, DType, is_number
from .._rules.shapes import Shape, replaced
from .grouped import OnGroups
from .primitive import Spec


@dataclass(frozen=True, eq=False)
class GroupNunique(OnGroups):
    def result_dtype(self, src: DType) -> DType:
        if src.kind == "c" or not (is_number(src) or src.kind in "mMSU"):
            raise DTypeError(f"nunique takes real numbers, times and strings, not dtype {src}")
        return INT64

    def results(self, src: Shape, dim: int, dtype: DType) -> list[Spec]:
        return [Spec(replaced(src, dim, self.size), dtype)]


GROUP_NUNIQUE = GroupNunique("aggregate")
