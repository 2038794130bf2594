"""For each entry of an index, the last entry along a dim that names the same slot.

A scatter's gradient uses it to find the overwrites that stayed, and to work on the entries alone
where the table is larger.
"""

from dataclasses import dataclass
from typing import ClassVar

from .._rules.dtypes import INT64, check_integers
from .._rules.shapes import wrap_dim
from .primitive import Bounds, Plan, Primitive, Role, Spec


@dataclass(frozen=True, eq=False)
class LastEntry(Primitive):
    size: int = 0  # the number of slots
    ignored: int | None = None  # such an entry gets -1

    roles: ClassVar = {"index": Role.INDEX}

    def plan(self, index: Spec) -> Plan:
        dim = wrap_dim(self.dim, len(index.shape))
        check_integers("index", index.dtype)
        bounds = [Bounds("index", dim, self.size, ignored=self.ignored)]
        return self._planned(dim, (index,), Spec(index.shape, INT64), bounds=bounds)


LAST_ENTRY = LastEntry("last_entry")
