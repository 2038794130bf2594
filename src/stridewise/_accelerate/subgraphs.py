"""The graphs within a graph. Dynamo leaves these for a compiler, and run as they are, two of them
would silently give other gradients than the program does."""

from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule
from torch.utils.checkpoint import checkpoint

from .._hosts.torch import private


def mend(module: GraphModule, rewritten: Callable[[GraphModule], Callable[..., Any]]) -> None:
    for node in module.graph.nodes:
        name = getattr(node.target, "__name__", "")
        if name == "tag_activation_checkpoint":
            node.target = _checkpointed(getattr(module, node.args[0].target), rewritten)
        elif name == "autograd_function_apply":
            # Its backward was traced for the first order only. The compiler now runs this function
            # as it is, and captures those that it calls one by one.
            raise private.skipping_frame("it calls a custom autograd.Function")


def _checkpointed(
    body: GraphModule, rewritten: Callable[[GraphModule], Callable[..., Any]]
) -> Callable[..., Any]:
    """Dynamo's own does not restore the random state, so dropout would differ the second time."""
    run, context = rewritten(body), body.meta.get("_checkpoint_context_fn")
    options = {"context_fn": context} if context else {}

    def stridewise_checkpoint(_: GraphModule, *args: Any, **kwargs: Any) -> Any:
        return checkpoint(run, *args, **kwargs | options | {"use_reentrant": False})

    return stridewise_checkpoint
