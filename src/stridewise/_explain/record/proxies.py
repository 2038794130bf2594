"""What instrumented code calls. NumPy has no hooks of its own, and Paddle has none for this.

`x[key]` becomes `array(x)[key]`, and `f(x)` becomes `function(f)(x)`. Each gives its argument back,
unless that is NumPy's or Paddle's and this thread is recording. Then it gives a proxy that does
the same through the recorder.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter, getitem, setitem
from threading import get_ident
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from ..ops.call import names_one_cell
from ..ops.signatures import SIGNATURES, Library
from .copies import COPYING_OPS

# Stands in for a call that a frame makes: it must run the function and return the result.
Observer = Callable[
    [Library, str, Callable[..., Any], tuple[Any, ...], dict[str, Any], FrameType], Any
]

# These are no steps and copy nothing, but they write, cause a layout, or belong in the summary.
_NOTED = (
    "fill put bincount argsort nonzero choose split chunk unbind as_strided sliding_window_view "
    "masked_fill gather_nd scatter_nd scatter_nd_add"
)
WATCHED_CALLS = frozenset(
    op.rpartition(".")[2]
    for op in [
        *SIGNATURES[Library.NUMPY],
        *SIGNATURES[Library.PADDLE],
        *COPYING_OPS,
        *_NOTED.split(),
    ]
)
WATCHED_ATTRIBUTES = ("T", "mT")
PADDLES_DYGRAPH = "paddle.base.dygraph.base"

_METHODS = (BuiltinFunctionType, MethodType)
_FUNCTIONS = (*_METHODS, FunctionType, type(np.take))
_PACKAGES = {"numpy": Library.NUMPY, "paddle": Library.PADDLE}


class Watcher(NamedTuple):
    observe: Observer
    skips_cells: Callable[[], bool]  # Whether reading or writing one cell is no longer recorded.


_watchers: dict[int, Watcher] = {}  # By thread id.
# `torch.compile` and `paddle.jit.to_static` follow the user's bytecode into this module, and must
# find nothing to do here. Each has a function that is True only while it compiles.
_torch_compiles: Callable[[], bool] = bool
_paddle_compiles: Callable[[], bool] = bool


def hide_from_torchs_compiler(torch: Any) -> None:
    from ..._frameworks.torch.private import never_compile

    global _torch_compiles
    _torch_compiles = torch.compiler.is_dynamo_compiling
    never_compile(array.__code__, function.__code__)


def hide_from_paddles_compiler(dygraph: Any) -> None:
    """`dygraph` is the module `PADDLES_DYGRAPH`. An old Paddle's lacks this function."""
    global _paddle_compiles
    _paddle_compiles = getattr(dygraph, "in_sot_simulation_mode", bool)


@contextmanager
def watching_arrays(watcher: Watcher) -> Iterator[None]:
    thread = get_ident()
    previous, _watchers[thread] = _watchers.get(thread), watcher
    try:
        yield
    finally:
        del _watchers[thread]
        if previous is not None:
            _watchers[thread] = previous


def library_of_array(value: object) -> Library | None:
    # By type, since `isinstance` would ask the user's object for its class.
    if issubclass(type(value), np.ndarray):
        return Library.NUMPY
    paddle = sys.modules.get("paddle")
    return (
        Library.PADDLE
        if paddle and issubclass(type(value), getattr(paddle, "Tensor", ()))
        else None
    )


def library_of_module(name: str) -> Library | None:
    if name.startswith("stridewise.compat.numpy"):
        return Library.NUMPY
    return _PACKAGES.get(name.partition(".")[0])


def array(value: Any) -> Any:
    if _torch_compiles() or _paddle_compiles() or (library := library_of_array(value)) is None:
        return value
    watcher = _watchers.get(get_ident())
    # Brackets on records and on objects need not give a part of the array.
    if watcher is None or (
        library is Library.NUMPY and (value.dtype.names or value.dtype.hasobject)
    ):
        return value
    return _Array(value, library, watcher)


def function(value: Any) -> Any:
    if _torch_compiles() or _paddle_compiles():
        return value
    watcher = _watchers.get(get_ident())
    if watcher is None or (found := identified(value)) is None:
        return value
    library, op, receiver = found

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            frame = sys._getframe(1)
            return watcher.observe(library, op, unbound, (*receiver, *args), kwargs, frame)
        except BaseException as error:
            drop_recorder_frames(error)
            raise

    def unbound(*args: Any, **kwargs: Any) -> Any:
        return value(*args[len(receiver) :], **kwargs)

    return call


def identified(value: Any) -> tuple[Library, str, tuple[Any, ...]] | None:
    """A watched function's library and name, and the array that it is a method of, if any."""
    name = getattr(value, "__name__", "").lstrip("_") if type(value) in _FUNCTIONS else ""
    if name not in WATCHED_CALLS:
        return None
    owner = value.__self__ if type(value) in _METHODS else None
    if library := library_of_array(owner):
        sorts_in_place = library is Library.NUMPY and name == "sort"
        return None if sorts_in_place else (library, name, (owner,))
    if name == "at":
        return (Library.NUMPY, f"{owner.__name__}.at", ()) if isinstance(owner, np.ufunc) else None
    library = library_of_module(getattr(value, "__module__", None) or "")
    return None if library is None else (library, name, ())


class _Array:
    """Lives for one pair of brackets, or one attribute."""

    __slots__ = ("_array", "_library", "_watcher")

    def __init__(self, array: Any, library: Library, watcher: Watcher) -> None:
        self._array, self._library, self._watcher = array, library, watcher

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._through("__getitem__", getitem, key)
        except BaseException as error:
            drop_recorder_frames(error)
            raise

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            self._through("__setitem__", setitem, key, value)
        except BaseException as error:
            drop_recorder_frames(error)
            raise

    def __getattr__(self, name: str) -> Any:
        try:
            return self._through(name, attrgetter(name))
        except BaseException as error:
            drop_recorder_frames(error)
            raise

    def _through(self, op: str, operation: Callable[..., Any], *args: Any) -> Any:
        array = self._array
        # A loop over single cells would be a hundred times slower if each were recorded.
        is_plain = args and type(array) is np.ndarray
        if is_plain and self._watcher.skips_cells() and names_one_cell(args[0], array.ndim):
            try:
                return operation(array, *args)
            except IndexError:
                pass  # It is made again below, to be drawn.
        frame = sys._getframe(2)
        return self._watcher.observe(self._library, op, operation, (array, *args), {}, frame)


def drop_recorder_frames(error: BaseException) -> None:
    """For an `except` block that ends in a bare `raise`, which adds no frame of its own."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__package__") == __package__:
        entry = entry.tb_next
    error.__traceback__ = entry
