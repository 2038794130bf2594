"""The versioned, plain state that tensors and storages are pickled as."""

from typing import Any

from .._errors import StorageError

VERSION = 1


def state_of(**fields: Any) -> dict[str, Any]:
    return {"version": VERSION, **fields}


def fields_of(state: Any, **types: type) -> list[Any]:
    """The named fields of a state, once its version and their types are checked."""
    version = state.get("version") if isinstance(state, dict) else None
    if version != VERSION:
        raise StorageError(
            f"the format version is {version!r}, but this stridewise reads {VERSION}"
        )
    for name, expected in types.items():
        if not isinstance(state.get(name), expected):
            raise StorageError(f"{name!r} is missing or is not a {expected.__name__}")
    return [state[name] for name in types]
