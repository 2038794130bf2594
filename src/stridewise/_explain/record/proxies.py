"""What instrumented code calls. NumPy has no hooks of its own, and Paddle has none for this.

`x[key]` becomes `array(x)[key]`, `x + y` becomes `array(x) + y`, and `f(x)` becomes
`function(f)(x)`. Each gives its argument back, unless that is NumPy's or Paddle's and this thread
is recording. Then it gives a proxy that does the same through the recorder.
"""

import ast
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, getitem, setitem
from threading import get_ident
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..ops.call import Invocation
from ..ops.signatures import SIGNATURES, Library, integers_in
from .callers import FORWARDER, forwarder_for
from .copies import COPYING_OPS, writes_in_place

# Stands in for a call that a frame makes: it must call the last argument, and return its result.
Observer = Callable[[Invocation, FrameType, Callable[[], Any]], Any]

# These are no steps and copy nothing, but they write, cause a layout, or belong in the summary.
_NOTED = "fill put resize bincount nonzero choose gather_nd scatter_nd scatter_nd_add"
_STEPS = SIGNATURES[Library.NUMPY].keys() | SIGNATURES[Library.PADDLE].keys()
WATCHED_CALLS = frozenset(op.rpartition(".")[2] for op in [*_STEPS, *COPYING_OPS, *_NOTED.split()])
WATCHED_ATTRIBUTES = ("T", "mT")
OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge",
}  # fmt: skip
PADDLES_DYGRAPH = "paddle.base.dygraph.base"

_METHODS = (BuiltinFunctionType, MethodType)
_FUNCTIONS = (*_METHODS, FunctionType, type(np.take), np.ufunc)
_SCALARS = frozenset([bool, int, float, *(np.dtype(code).type for code in "?bBhHiIlLqQefd")])
_NO_ARRAYS = _SCALARS | {str, list, tuple, dict}
_NDARRAY, _NUMPY = np.ndarray, Library.NUMPY  # Looked up once, for speed.
_PACKAGES = {"numpy": Library.NUMPY, "paddle": Library.PADDLE}


@dataclass(slots=True)
class Watcher:
    observe: Observer
    before_resize: Callable[[], None]
    skips_integers: bool = False  # Brackets that hold only integers are no longer recorded.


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
    tensor = getattr(sys.modules.get("paddle"), "Tensor", None)
    return Library.PADDLE if tensor and issubclass(type(value), tensor) else None


def library_of_module(name: str) -> Library | None:
    if name.startswith("stridewise.compat.numpy"):
        return Library.NUMPY
    return _PACKAGES.get(name.partition(".")[0])


def array(value: Any) -> Any:
    if _torch_compiles() or _paddle_compiles() or type(value) in _NO_ARRAYS:
        return value
    library = _NUMPY if type(value) is _NDARRAY else library_of_array(value)
    if library is None or (watcher := _watchers.get(get_ident())) is None:
        return value
    # Brackets on records and on objects need not give a part of the array.
    if library is _NUMPY and (value.dtype.hasobject or value.dtype.names):
        return value
    proxy = _Array()  # An __init__ would make a loop over cells a third slower.
    proxy._array, proxy._library, proxy._watcher = value, library, watcher
    return proxy


def function(value: Any) -> Any:
    if _torch_compiles() or _paddle_compiles():
        return value
    watcher = _watchers.get(get_ident())
    if watcher is None or (found := identified(value)) is None:
        return value
    library, op, receiver = found
    if op == "resize":  # NumPy refuses it while anything else refers to the array.
        watcher.before_resize()
        return value
    unbound = getattr(type(receiver[0]), op) if receiver else value

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            frame = sys._getframe(1)
            made = Invocation(library, op, unbound, receiver + args, kwargs)
            return watcher.observe(made, frame, partial(forwarder_for(frame), value, args, kwargs))
        except BaseException as error:
            drop_recorder_frames(error)
            raise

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


def _recorded(op: str, operation: Callable[..., Any]) -> Callable[..., Any]:
    """A method of `_Array` that applies `operation` to its array."""
    is_arithmetic = op not in ("__getitem__", "__setitem__", "__matmul__") and op.endswith("__")

    def method(self: "_Array", *args: Any) -> Any:
        try:
            frame, array = sys._getframe(1), self._array
            if frame.f_globals is globals() and frame.f_back:  # By way of the brackets below.
                frame = frame.f_back
            run = partial(forwarder_for(frame), operation, (array, *args), {})
            if is_arithmetic and type(array) is type(args[0]) is _NDARRAY:
                is_plain = array.shape == args[0].shape and array.shape[-1:] != (1,)
                if is_plain and not writes_in_place(op):
                    return run()
            made = Invocation(self._library, op, operation, (array, *args), {})
            return self._watcher.observe(made, frame, run)
        except BaseException as error:
            drop_recorder_frames(error)
            raise

    return method


class _Array:
    """Lives for one pair of brackets, one operator or one attribute."""

    __slots__ = ("_array", "_library", "_watcher")
    _array: Any
    _library: Library
    _watcher: Watcher

    _read, _write = _recorded("__getitem__", getitem), _recorded("__setitem__", setitem)

    # A loop over cells would be fifty times slower if each were recorded.
    def __getitem__(self, key: Any) -> Any:
        try:
            is_skipped = self._watcher.skips_integers and type(self._array) is _NDARRAY
            if is_skipped and (type(key) is int or integers_in(key) > 0):
                try:
                    return self._array[key]
                except IndexError:
                    pass  # It is made again below, to be drawn.
            return self._read(key)
        except BaseException as error:
            drop_recorder_frames(error)
            raise

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            is_skipped = self._watcher.skips_integers and type(self._array) is _NDARRAY
            if is_skipped and type(value) in _SCALARS and integers_in(key) > 0:
                try:
                    self._array[key] = value
                    return
                except IndexError:
                    pass
            self._write(key, value)
        except BaseException as error:
            drop_recorder_frames(error)
            raise


for _name in WATCHED_ATTRIBUTES:
    setattr(_Array, _name, property(_recorded(_name, attrgetter(_name))))
for _name in OPERATORS.values():
    for _op in {f"__{_name}__", f"__i{_name}__"} & vars(operator).keys():
        setattr(_Array, _op, _recorded(_op, getattr(operator, _op)))


def drop_recorder_frames(error: BaseException) -> None:
    """For an `except` block that ends in a bare `raise`, which adds no frame of its own."""
    entry = error.__traceback__
    while entry and (
        entry.tb_frame.f_globals.get("__package__") == __package__
        or entry.tb_frame.f_code.co_name == FORWARDER
    ):
        entry = entry.tb_next
    error.__traceback__ = entry
