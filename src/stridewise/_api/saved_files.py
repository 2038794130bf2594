"""What torch must know of us before it can load a checkpoint or an exported program."""

import sys
from contextlib import suppress
from importlib import import_module

from .groups import Groups


def make_loadable() -> None:
    """Only if the user has imported torch already, since importing it takes seconds."""
    if (torch := sys.modules.get("torch")) is None:
        return
    # A torch that is too old for these must not keep anyone from using NumPy arrays.
    with suppress(ImportError, AttributeError):
        torch.serialization.add_safe_globals([Groups, bytes])  # an empty index is `bytes()`
        import_module(".._backends.registered", __package__)
