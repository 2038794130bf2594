"""The compat functions that run several of our ops: which one stands for the call."""

from ..steps.call import Call

# The reducer that is drawn, and what the function then does with its result.
_MAIN_STEPS = {
    "scatter_std": ("var", "scale this var by the counts, and take the root"),
    "scatter_logsumexp": ("logsumexp", "add in its eps, and its own out if it has one"),
}


def is_bookkeeping(function: str, call: Call) -> bool:
    """Such as a count of an array of ones, which would pass for the user's own src."""
    reduce = call.arguments.get("reduce")
    if function in _MAIN_STEPS:
        return bool(reduce != _MAIN_STEPS[function][0])
    return bool(reduce == "count")


def sequel_of(function: str) -> list[str]:
    return [f"{function} goes on to {_MAIN_STEPS[function][1]}."] if function in _MAIN_STEPS else []
