"""What `accelerate` returns."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch

from .._hosts.torch import private
from .._hosts.versions import OLDEST_TORCH_FOR_ACCELERATE, require
from .._listening import named
from . import accelerate
from .backend import backend
from .bypass import unless_small
from .report import Report

# The layers of a model often share their code, and each kind of layer needs its own graphs of it.
_MOST_GRAPHS_A_FUNCTION = 64


@named("accelerate")
def accelerated(model: Callable[..., Any], report: bool) -> Any:
    require("torch", OLDEST_TORCH_FOR_ACCELERATE)
    private.check_for_accelerate()
    model = getattr(type(model), "_unaccelerated", lambda _: model)(model)
    compile = partial(_compiled, partial(backend, report=Report()) if report else backend)
    if isinstance(model, torch.nn.Module):
        return _second_handle(model, compile(model), compile(model.forward))
    return wraps(model, updated=())(compile(model))


def _compiled(rewrite: Callable[..., Any], model: Callable[..., Any]) -> Callable[..., Any]:
    compiled = torch.compile(
        model, backend=rewrite, recompile_limit=_MOST_GRAPHS_A_FUNCTION, isolate_recompiles=True
    )

    def call(*args: Any, **kwargs: Any) -> Any:
        if _has_pyg_hooks(getattr(model, "__self__", model)):
            return model(*args, **kwargs)
        with private.tracing_faithfully():
            return compiled(*args, **kwargs)

    return unless_small(call, model)


def _has_pyg_hooks(model: Any) -> bool:
    """PyG skips its own hooks while it is being traced."""
    return isinstance(model, torch.nn.Module) and any(
        hooks
        for module in model.modules()
        for name, hooks in vars(module).items()
        if name.startswith(("_propagate", "_message", "_aggregate", "_edge_update"))
        and name.endswith("_hooks")
    )


def _second_handle(model: Any, call: Callable[..., Any], forward: Callable[..., Any]) -> Any:
    """An instance of a subclass, with the very same attributes. `torch.compile`'s own wrapper
    would rename the `state_dict`'s keys, and fail `isinstance`."""
    kind: Any = type(model)

    class Handle(kind):  # type: ignore[misc]
        # Code that copies a module by its class makes instances that have nothing to do with ours.
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            object.__setattr__(self, "__class__", kind)
            kind.__init__(self, *args, **kwargs)

        def _unaccelerated(self) -> Any:
            return model if vars(self) is vars(model) else self

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            return (call if self._unaccelerated() is model else super().__call__)(*args, **kwargs)

        @wraps(kind.forward)
        def forward(self, *args: Any, **kwargs: Any) -> Any:
            return (forward if self._unaccelerated() is model else super().forward)(*args, **kwargs)

        def __deepcopy__(self, memo: dict[int, Any]) -> Any:
            return accelerate(copy.deepcopy(model, memo))

        def __reduce_ex__(self, protocol: Any) -> Any:
            if self._unaccelerated() is model:
                return accelerate, (model,)
            return super().__reduce_ex__(protocol)

    Handle.__name__ = Handle.__qualname__ = kind.__name__
    handle = object.__new__(Handle)
    object.__setattr__(handle, "__dict__", vars(model))
    return handle
