"""How many bytes a call copied, where no step says so."""

from typing import Any

from ..steps.inspection import is_array, nbytes_of, placement_of, storage_holder

# In PyTorch, NumPy or Paddle. Each copies its first argument, unless the result lies on that.
_JOINING = "cat concat concatenate stack vstack hstack dstack column_stack append block_diag"
_SPREADING = "repeat tile pad roll flip fliplr flipud rot90 expand expand_as broadcast_to"
_DROPPING = "delete insert compress extract"
_CONVERTING = (
    "to type type_as astype cast float double half bfloat16 long int short char byte bool cpu "
    "cuda tensor as_tensor to_tensor array asarray"
)
COPYING_OPS = frozenset(f"{_JOINING} {_SPREADING} {_DROPPING} {_CONVERTING}".split())


def bytes_in_copy(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> int:
    """Of an op whose result is either a copy of its first argument, or a view of it."""
    given = args[0] if args else next(iter(kwargs.values()), None)
    if not is_array(result) or result is given:
        return 0
    if isinstance(given, list | tuple):
        return nbytes_of(result) if any(map(is_array, given[:1])) else 0
    old, new = (placement_of(given), placement_of(result)) if is_array(given) else (None, None)
    if old is None or new is None or new.storage_id == old.storage_id:
        return 0
    # One library's array may wrap another's memory.
    return 0 if _address(result) == _address(given) != 0 else nbytes_of(result)


def _address(array: Any) -> int:
    return int(array.data_ptr() if hasattr(array, "data_ptr") else array.ctypes.data)


def bytes_assigned(target: Any, value: Any) -> int:
    """Of `copy_`, or an assignment to a slice. `x[1:] += v` ends by assigning a view to itself."""
    if not is_array(value) or storage_holder(value) is storage_holder(target):
        return 0
    return nbytes_of(target)
