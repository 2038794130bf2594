"""The guard under which the recorder looks at the user's arrays."""

import sys


class probing:
    """Look at the user's arrays unseen by their subclasses and modes, and never raise at them.

    It is a class because it runs around every op, and `contextmanager` costs three times as much.
    """

    __slots__ = ("_guard",)

    def __enter__(self) -> None:
        disable = getattr(sys.modules.get("torch._C"), "DisableTorchFunction", None)
        self._guard = disable and disable()
        if self._guard:
            self._guard.__enter__()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        if self._guard:
            self._guard.__exit__(None, None, None)
        return kind is not None and issubclass(kind, Exception)
