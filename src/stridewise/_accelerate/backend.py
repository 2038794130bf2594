"""`torch.compile(model, backend="stridewise")`: each captured graph is run under our mode.

Dynamo leaves some graphs within a graph for its compiler. Run as they are, two of those would
silently give other gradients than the program does.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule
from torch.utils.checkpoint import checkpoint

from .._frameworks.torch import private
from . import accelerate


def backend(module: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    _mend_subgraphs(module)
    run: Callable[..., Any] = accelerate(module.forward)
    return run


def _mend_subgraphs(module: GraphModule) -> None:
    for node in module.graph.nodes:
        name = getattr(node.target, "__name__", "")
        if name == "tag_activation_checkpoint":
            node.target = _checkpointed(getattr(module, node.args[0].target))
        elif name == "autograd_function_apply":
            # Its backward was traced for the first order only. The compiler now runs this function
            # as it is, and captures those that it calls one by one.
            raise private.skipping_frame("it calls a custom autograd.Function")
    module.recompile()


def _checkpointed(body: GraphModule) -> Callable[..., Any]:
    """Dynamo's own does not restore the random state, so dropout would differ the second time."""
    run, options = backend(body, ()), private.checkpoint_options(body)

    def stridewise_checkpoint(_: GraphModule, *args: Any, **kwargs: Any) -> Any:
        kwargs |= options | {"use_reentrant": False}
        return checkpoint(run, *args, **kwargs)

    return stridewise_checkpoint
