"""When a call is left to torch, and the reasons that the report gives for it."""

import torch

FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)

SMALL = "it is small"
OFF_CPU = "it is off the CPU, or sparse"
SUBCLASS = "it is on a tensor subclass"
TRACED = "it is under torch.compile, a tracer, a torch.func transform or a dispatch mode"
LAYOUT = "torch would not lay its result out in C order"
REFUSED = "an index is out of range, or the operands do not fit"
OTHER_ARGUMENTS = "we have no faster form of {} with these arguments"


class Fallback(Exception):
    """Raised before anything is changed, so that torch can run the call. That is also how the
    class and the words of each error stay torch's own."""

    def __init__(self, reason: str = OTHER_ARGUMENTS) -> None:
        self.reason = reason


def require(condition: object, reason: str = OTHER_ARGUMENTS) -> None:
    if not condition:
        raise Fallback(reason)
