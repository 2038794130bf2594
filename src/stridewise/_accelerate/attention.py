"""Stepping aside for torch's attention modules, so that their results stay the same.

For inference they take a fused path, unless any `TorchFunctionMode` is on. The ordinary path is
slower, and does not zero the padded positions. Each of them calls `dim` before it looks for a mode,
so the mode can turn itself off there, until that module returns.
"""

import sys
from typing import Any
from weakref import finalize

import torch
from torch import nn

from .._frameworks.torch import private

_FORWARDS = {
    kind.forward.__code__
    for kind in (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
}


class _Local:
    """Lives as long as the variables of a frame do."""


class FastPath:
    def __init__(self) -> None:
        self._resume: Any = None

    def step_aside_if_needed(self) -> None:
        """Called by the mode's handler of `dim`."""
        frame = sys._getframe(3)
        if frame.f_code not in _FORWARDS:
            return
        variables = frame.f_locals
        module = variables["self"]
        tensors = [*module.parameters(), *(x for x in variables.values() if torch.is_tensor(x))]
        trains = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        # With another mode, or a subclass, the module would not take the fused path anyway.
        if module.training or trains or torch.overrides.has_torch_function(tensors):
            return
        off = private.without_torch_function()
        off.__enter__()
        variables["_stridewise"] = local = _Local()
        self._resume = finalize(local, off.__exit__, None, None, None)

    def resume(self) -> None:
        """For the end of the call, since a traceback may keep the module's frame alive."""
        if self._resume is not None:
            self._resume()
