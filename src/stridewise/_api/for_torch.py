"""What torch must know of us to load a checkpoint or an exported program, or to export a model that
takes a `Groups`. Importing this tells it."""

from contextlib import suppress
from importlib import import_module
from typing import Any

import torch

from .groups import Groups, TracedIndex, from_tensor


def flattened(groups: Groups) -> tuple[list[Any], list[Any]]:
    """Its index, as a tensor over the same memory, and its options."""
    data: Any = groups._sorted
    index = data.index if isinstance(data, TracedIndex) else torch.from_numpy(data.writable_index)
    return [index], [data.size, data.ignored]


# A torch that is too old for any of this must not keep anyone from using our other features.
with suppress(ImportError, AttributeError):
    torch.serialization.add_safe_globals([Groups, bytes])  # an empty index is `bytes()`
    import_module("._backends.registered", "stridewise")
    import_module("._hosts.torch.private", "stridewise").register_container(
        Groups, flattened, lambda leaves, options: from_tensor(*leaves, *options)
    )
