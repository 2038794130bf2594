"""The ops on Dask arrays, as graphs whose tasks call the kernels on chunks.

Every operand is cut at the same places on all dims but `dim`, which makes *columns* that never
exchange data. Within a column, each chunk of the index names some *slots* of the target or table.
A scatter reduces each chunk to one value a slot, and routes those to the chunks that own the slots.
A gather routes requests for slots the same way, and the replies back.

    calls                   checks a call, and hands it to one of
    gathering, scattering   which lay out the tasks of each column, with
    routing                 the all-to-all exchange, in stages
    indexes                 the tasks that read an index
    graph, operands         task names, and where the arrays are cut
    slots, partials         what runs inside the tasks
"""

from collections.abc import Callable
from typing import Any

from .._ops import defer_with


def _defer(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from .calls import defer  # imports Dask, so it waits for the first Dask array

    return defer(function, args, kwargs)


defer_with(_defer)
