"""What Ctrl-C does to a long call. Python hands signals only to its main thread."""

import signal
from collections.abc import Callable
from functools import partial
from threading import current_thread, main_thread
from typing import Any, TypeVar

from .. import _native as native

T = TypeVar("T")


def stoppable(function: Callable[..., T], *args: Any) -> T:
    """Call a function that makes a new result. Ctrl-C stops its kernels where they are."""
    # A program's own handler may not raise, and then the call must go on.
    raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if raises and current_thread() is main_thread():
        return native.module.call_in_interrupt_scope(partial(function, *args), True)
    return function(*args)


def unstoppable(function: Callable[..., T], *args: Any) -> T:
    """Call a function that writes to the user's array. Ctrl-C waits until it has finished."""
    if current_thread() is main_thread():
        return native.module.call_in_interrupt_scope(partial(function, *args), False)
    return function(*args)
