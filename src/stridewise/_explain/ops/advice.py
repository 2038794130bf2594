"""What is said of a call that failed or looks wrong, and the trial that each fix must pass.

A family only proposes fixes. Each is an expression, and is shown only if it runs on the call's
real operands and draws no warning.
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from ..._errors import StridewiseError
from ..arrays import copy_of, detached, has_storage, is_array, is_paddle, values_of
from .call import Call
from .lookup import key_arrays, key_items

MOST_FIXES = 2
WHOLE_CALL = ""  # In a fix, the role of an expression that stands in for the whole call.


class Fix(NamedTuple):
    """In its texts, {input} and the like stand for the call's arguments."""

    changes: Mapping[str, str]  # For each role, the expression to pass in its place.
    says: str = "{}"  # Here {} stands for the first of those.


class Advice(NamedTuple):
    why: str
    fixes: Iterable[Fix] = ()  # The likeliest first. They are read only if the step is kept.


Finder = Callable[[Call], Advice | None]


def keyword_fix(name: str, value: object) -> Fix:
    return Fix({name: repr(value)}, name + "={}")


def spelled(array: Any, for_tensors: str, for_numpy: str) -> str:
    return for_tensors if has_storage(array) or is_paddle(array) else for_numpy


def roles_of(call: Call) -> dict[str, Any]:
    """The arguments, and the arrays within a key or a list, by the names that a picture uses."""
    roles = dict(call.arguments)
    if call.like == "key":
        with suppress(StridewiseError):
            roles |= {role: key_items(call)[n] for n, (role, _) in key_arrays(call).items()}
    elif isinstance(roles.get("inputs"), list | tuple):
        roles |= {f"input{n}": one for n, one in enumerate(roles.pop("inputs"))}
    return roles


def suggestion(
    call: Call, fixes: Iterable[Fix], objects: Callable[[Call], Any], variables: Mapping[str, Any]
) -> str:
    """The fixes that work, as questions. `objects` tells whether a changed call is still wrong."""
    roles, found = roles_of(call), list[str]()
    # On a GPU, a trial that fails could spoil every later op.
    if any((has_storage(x) or is_paddle(x)) and values_of(x) is None for x in roles.values()):
        return ""
    with suppress(Exception), ignoring_warnings():  # The arguments may be past reading.
        for fix in fixes:
            with suppress(Exception):
                if len(found) < MOST_FIXES and _works(call, fix, objects, variables):
                    text = fix.says.replace("{}", next(iter(fix.changes.values())))
                    found.append(_filled(text, {r: call.written.get(r, r) for r in roles}))
    return " ".join(f"{a} {b}?" for a, b in zip(("Did you mean", "Or"), found, strict=False))


def _filled(text: str, names: Mapping[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: names.get(found[1], found[0]), text)


def _works(
    call: Call, fix: Fix, objects: Callable[[Call], Any], variables: Mapping[str, Any]
) -> bool:
    """It may also raise. It writes to none of the user's arrays, and leaves autograd alone."""
    roles = roles_of(call)
    values = {role: detached(value) for role, value in roles.items()}
    if call.in_place or re.search("[a-z]_$", call.op):
        values["input"] = copy_of(values["input"])
    if is_array(values.get("out")):
        values["out"] = copy_of(values["out"])
    scope = {**variables, "np": np, "sw": sys.modules["stridewise"], "_values": values}
    scope |= {name: sys.modules.get(name) for name in ("torch", "paddle")}
    names = {role: f"_values[{role!r}]" for role in roles}
    values |= {role: eval(_filled(code, names), scope) for role, code in fix.changes.items()}
    if WHOLE_CALL in values:
        return True
    given = {role: values[role] for role in (*call.places, *fix.changes) if role in values}
    for holder in call.places.keys() & {"key", "inputs"} - fix.changes.keys():
        items = key_items(call) if holder == "key" else call.arguments[holder]
        members = {id(roles[role]): role for role in roles.keys() - call.arguments.keys()}
        given = {role: value for role, value in given.items() if role not in members.values()}
        given[holder] = tuple(values[members[id(x)]] if id(x) in members else x for x in items)
    if objects(changed := call.changed(given)):
        return False
    changed.made.run()
    return True


@contextmanager
def ignoring_warnings(message: str = "") -> Iterator[None]:
    """`warnings.catch_warnings` would make Python forget which warnings it has already shown."""
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", re.compile(message), Warning, None, 0))
    try:
        yield
    finally:
        with suppress(ValueError):  # The user's code may have reset the filters.
            filters.remove(entry)
