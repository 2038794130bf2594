"""The guard under which the recorder looks at the user's arrays."""

import sys
from functools import cache
from typing import Any


@cache
def _disabler() -> Any:
    from ..._frameworks.torch.private import without_torch_function

    return without_torch_function or (lambda: None)


class probing:
    """Look at the user's arrays unseen by their subclasses and modes, and never raise at them.

    It is a class because it runs around every op, and `contextmanager` costs three times as much.
    """

    __slots__ = ("_guard",)

    def __enter__(self) -> None:
        self._guard = _disabler()() if sys.modules.get("torch") else None
        if self._guard:
            self._guard.__enter__()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        if self._guard:
            self._guard.__exit__(None, None, None)
        return kind is not None and issubclass(kind, Exception)
