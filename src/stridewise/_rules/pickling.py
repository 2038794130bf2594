"""The versioned, plain state that tensors, storages and `Groups` are pickled as."""

from typing import Any

from .._errors import StorageError


def state_of(version: int = 1, /, **fields: Any) -> dict[str, Any]:
    return {"version": version, **fields}


def fields_of(state: Any, newest: int = 1, /, **types: type) -> list[Any]:
    """The named fields of a state, once their types and its version are checked."""
    version = state.get("version") if isinstance(state, dict) else None
    if version not in range(1, newest + 1):
        raise StorageError(
            f"it is in format {version!r}, and this stridewise reads up to format {newest}. "
            "If a later release wrote it, upgrade"
        )
    for name, expected in types.items():
        if not isinstance(state.get(name), expected):
            raise StorageError(f"{name!r} is missing or is not a {expected.__name__}")
    return [state[name] for name in types]
