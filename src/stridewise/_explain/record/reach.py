"""Finds the user's functions that a recorded call may come to run."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .callers import is_users
from .proxies import identified, library_of_array, library_of_module

MOST_ITEMS = 100  # Of one list or dict that are looked through for functions.
MOST_OBJECTS = 100_000


def is_numpy_or_paddle(value: object) -> bool:
    """Whether it is one of their arrays, modules or functions."""
    if type(value) is ModuleType:
        return library_of_module(vars(value).get("__name__", "")) is not None
    return library_of_array(value) is not None or identified(value) is not None


class Reach:
    """The user's functions that some objects lead to by name, or hold."""

    def __init__(self, roots: Iterable[object], names: Iterable[str] = ()) -> None:
        self.functions: list[FunctionType] = []
        self.has_arrays = False  # Whether NumPy or Paddle is within reach too.
        self._names = set(names)
        self._modules: list[ModuleType] = []
        seen: dict[int, object] = {}
        waiting = list(roots)
        while waiting and len(seen) < MOST_OBJECTS:
            if id(value := waiting.pop()) not in seen:
                seen[id(value)] = value
                waiting += self._parts(value)
            if not waiting:  # By now more names are known, which a module may have.
                members = (vars(one).get(name) for one in self._modules for name in self._names)
                waiting = [member for member in members if id(member) not in seen]

    def _parts(self, value: Any) -> Iterable[object]:
        """It runs none of the user's code: no property, and no `__getattr__`."""
        kind = type(value)
        if is_numpy_or_paddle(value):
            self.has_arrays = True
        elif kind is FunctionType:
            return self._function_parts(value)
        elif kind is ModuleType:
            if is_users(vars(value).get("__file__") or "<frozen>"):
                self._modules.append(value)
        elif kind in (list, tuple, dict) or kind.__module__ == "collections":
            return _items(value)
        elif kind in (MethodType, classmethod, staticmethod):
            return value.__func__, getattr(value, "__self__", None)
        elif kind is property:
            return value.fget, value.fset
        elif kind is partial:
            return value.func, value.args, value.keywords
        elif issubclass(kind, type):
            return [*vars(value).values(), *value.__bases__] if _is_users_class(value) else ()
        # A library's object matters if it is called, as a container of layers or a decorator is.
        elif (callable(value) or _is_users_class(kind)) and kind.__dictoffset__:
            return [kind, *object.__getattribute__(value, "__dict__").values()]
        elif _is_users_class(kind):
            return [kind]
        return ()

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        yield vars(function).get("__wrapped__")
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # Its variable has no value yet.
                yield cell.cell_contents
        if is_users(function.__code__.co_filename, function.__globals__.get("__name__") or ""):
            self.functions.append(function)
            names = names_in(function.__code__)
            self._names |= names
            yield function.__defaults__
            yield from map(function.__globals__.get, names)


def _items(container: Any) -> Iterable[object]:
    for kind in (dict, list, tuple):
        if issubclass(type(container), kind):
            items = dict.values(container) if kind is dict else kind.__iter__(container)
            return [*islice(items, MOST_ITEMS)]
    return ()


def _is_users_class(kind: type) -> bool:
    """A class that was typed at a prompt has a module with no file."""
    name = vars(kind).get("__module__")
    if type(name) is not str or name in sys.builtin_module_names:
        return False
    return is_users(getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or "<prompt>")


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that it and the functions within it name."""
    return {name for inner in nested_code(code) for name in inner.co_names}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested_code(constant)
