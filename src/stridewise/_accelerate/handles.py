"""What `accelerate` returns: a second handle on a module, a function, or a block."""

import copy
import sys
import weakref
from collections.abc import Callable
from functools import reduce, update_wrapper, wraps
from threading import get_ident
from types import MethodType
from typing import Any, TypeVar

import torch
from torch import nn

from .._errors import DTypeError
from .._frameworks.torch import private
from .._frameworks.versions import OLDEST_TORCH_FOR_ACCELERATE, require
from .._listening import named
from .bypass import Bypass
from .fallback import TRACED
from .mode import Mode
from .report import Report

Model = TypeVar("Model", bound=Callable[..., Any])


def _pickled(model: Any) -> tuple[Any, ...]:
    """A pickle names the public function, which is all that later releases promise to keep."""
    return sys.modules["stridewise"].accelerate, (model,)


@named("accelerate")
def check_torch() -> None:
    require("torch", OLDEST_TORCH_FOR_ACCELERATE)


def accelerated(model: Callable[..., Any], report: bool) -> Any:
    if not callable(model) or isinstance(model, type):
        what = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise DTypeError(f"takes a torch module or a function, not {what}", op="accelerate")
    if isinstance(model, _ModuleHandle):
        model = model._stridewise_module
    elif isinstance(model, Function):
        model = model.__wrapped__
    if isinstance(model, nn.Module):
        return _second_handle(model, Runner(model, report))
    return Function(model, report)


@private.run_while_compiling
def _runs_as_it_is(report: bool, compiling: bool) -> bool:
    """Whether there must be no mode at all. If so, the report says why."""
    missing = private.MISSING_FOR_ACCELERATE
    if report and (compiling or missing):
        reason = TRACED if compiling else f"torch {torch.__version__} lacks torch.{missing}"
        print(f"the whole call\n    left to torch: {reason}")
    return compiling or bool(missing)


class Runner:
    """Runs one model's calls."""

    def __init__(self, model: Callable[..., Any], report: bool) -> None:
        self.reports = bool(report)
        self._report = Report() if report else None
        self._bypass = Bypass(model)

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        # A report must list the small ops too, so it leaves no call unwatched.
        if _runs_as_it_is(self.reports, torch.compiler.is_compiling()) or (
            not self.reports and self._bypass.is_small(args, kwargs)
        ):
            return function(*args, **kwargs)
        with Mode(self._report) as mode:
            result = function(*args, **kwargs)
        self._bypass.learn(args, kwargs, mode.largest)
        return mode.plain(result)


class Block:
    """`with sw.accelerate():`. It may be entered again, from any thread, or be a decorator."""

    def __init__(self, report: bool) -> None:
        self._report = Report() if report else None
        self._modes: dict[int, list[Mode | None]] = {}  # by thread

    def __enter__(self) -> None:
        if torch.compiler.is_compiling():
            _runs_as_it_is(self._report is not None, True)
            return
        mode = None if _runs_as_it_is(self._report is not None, False) else Mode(self._report)
        self._modes.setdefault(get_ident(), []).append(mode and mode.__enter__())

    def __exit__(self, *error: Any) -> None:
        if not torch.compiler.is_compiling() and (mode := self._modes[get_ident()].pop()):
            mode.__exit__(*error)

    def __call__(self, model: Model) -> Model:
        handle: Model = accelerated(model, self._report is not None)
        return handle


class Function:
    """An accelerated function or method. It is copied and pickled with what it wraps."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], report: bool) -> None:
        update_wrapper(self, function, updated=())
        self._runner = Runner(function, report)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._runner.run(self.__wrapped__, args, kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """So that it can decorate a method."""
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        # A decorated function has taken the name that its original would be pickled by.
        name = getattr(self, "__qualname__", "")
        found: Any = reduce(
            lambda owner, part: getattr(owner, part, None),
            name.split("."),
            sys.modules.get(self.__module__),
        )
        return name if found is self else _pickled(self.__wrapped__)

    def __prepare_scriptable__(self) -> Any:
        return self.__wrapped__


class _Member:
    """An attribute of the module's class. It is read from the module on each use, since a class
    can change at any time."""

    def __init__(self, module: Any, name: str) -> None:
        # The handle keeps the module alive. Its class must not, as only a collection frees a class.
        self.module, self.kind, self.name = weakref.ref(module), type(module), name

    def __get__(self, handle: Any, owner: Any = None) -> Any:
        if handle is None:
            return getattr(self.kind, self.name)
        module = self.module()
        value = getattr(module, self.name)
        if torch.compiler.is_dynamo_compiling():
            return value
        # A method gets the handle as `self`, so that a `self(x)` in it is accelerated.
        is_method = isinstance(value, MethodType) and value.__self__ is module
        return MethodType(value.__func__, handle) if is_method else value

    def __set__(self, handle: Any, value: Any) -> None:
        object.__setattr__(self.module(), self.name, value)


class _HandleType(type):
    _stridewise_kind: type

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        """Code that copies a module by its class gets an ordinary one."""
        return cls._stridewise_kind(*args, **kwargs)


class _ModuleHandle(nn.Module):
    """It has the very same `__dict__` as the module, and hands its calls to the module.

    It is no subclass of the module's class, which a registry of subclasses would pick up.
    `isinstance` and `super` go by `__class__`.
    """

    __slots__ = ("_stridewise_module", "_stridewise_runner")
    _stridewise_kind: Any

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return object.__new__(cls._stridewise_kind)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._stridewise_module)

    def __getattr__(self, name: str) -> Any:
        try:
            return self._stridewise_kind.__getattr__(self, name)
        except AttributeError:  # the module's class may have gained it since
            return getattr(self._stridewise_module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        # A parametrization such as `weight_norm` changes the class, which must reach the module.
        module = self._stridewise_module
        setattr(module, name, value)
        if name == "__class__":
            vars(object)["__class__"].__set__(
                self, _handle_type(module, self._stridewise_runner.reports)
            )

    def __delattr__(self, name: str) -> None:
        delattr(self._stridewise_module, name)

    def __copy__(self) -> Any:
        return accelerated(copy.copy(self._stridewise_module), False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return accelerated(copy.deepcopy(self._stridewise_module, memo), False)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _pickled(self._stridewise_module)

    def __prepare_scriptable__(self) -> Any:
        return self._stridewise_module


# What a handle must not take from the module's class. `__del__` would close the module too early.
_NOT_SHARED = {
    *vars(_ModuleHandle),
    *("__abstractmethods__", "__del__", "__dict__", "__getattribute__", "__weakref__"),
}


def _handle_type(module: Any, report: bool) -> type:
    kind, reference = type(module), weakref.ref(module)
    is_scripted = issubclass(kind, torch.jit.ScriptModule)  # whose class has no `forward` to give

    # Dynamo cannot read a module's slots, so under it we reach the module by the weak reference.
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() and _runs_as_it_is(report, True):
            return reference()(*args, **kwargs)  # type: ignore[misc]
        return self._stridewise_runner.run(self._stridewise_module, args, kwargs)

    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() and _runs_as_it_is(report, True):
            return kind.forward(reference(), *args, **kwargs)
        # The class's own, since the module may since have been given one that wraps this.
        module = self._stridewise_module
        own = module.forward if is_scripted else MethodType(type(module).forward, module)
        return self._stridewise_runner.run(own, args, kwargs)

    if not is_scripted:
        forward = wraps(kind.forward)(forward)
    shared = {name for base in kind.__mro__ if base not in nn.Module.__mro__ for name in vars(base)}
    members: dict[str, Any] = {name: _Member(module, name) for name in shared - _NOT_SHARED}
    members |= {name: getattr(kind, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= {"__call__": call, "__slots__": (), "_stridewise_kind": kind, "forward": forward}
    return _HandleType(kind.__name__, (_ModuleHandle,), members)


def _second_handle(module: Any, runner: Runner) -> Any:
    handle: Any = object.__new__(_handle_type(module, runner.reports))
    object.__setattr__(handle, "__dict__", vars(module))
    object.__setattr__(handle, "_stridewise_module", module)
    object.__setattr__(handle, "_stridewise_runner", runner)
    return handle
