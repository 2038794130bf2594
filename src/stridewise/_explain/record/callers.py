"""Finds the user's line behind a call."""

import sys
import sysconfig
from functools import lru_cache
from itertools import islice
from os.path import dirname
from pathlib import PurePath
from types import CodeType, FrameType
from typing import NamedTuple

from ..steps.site import SourceLine

REMEMBERED_SPANS = 10_000

# Every call to us passes through these on its way to the listener.
_OUR_WRAPPERS = (
    "stridewise._listening",
    "stridewise._api.registry",
    "stridewise._api.entry_points",
    "stridewise._frameworks.torch.untraced",
)
# PyTorch's own ways to a function mode, which are part of the op that was called.
_TORCH_WRAPPERS = ("torch.overrides", "torch._tensor", "torch.utils._device", "torch.nn.functional")
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), dirname(dirname(dirname(__file__))))


@lru_cache(maxsize=4096)
def is_users(file: str, module: str = "") -> bool:
    """Whether this code is the user's own, and not Python's or an installed package's."""
    if module == "__main__":
        return True
    # A library may write code into a file elsewhere, as PyG does for each layer.
    package = getattr(sys.modules.get(module.partition(".")[0]), "__dict__", {}).get("__file__")
    return not any(map(_is_installed, filter(None, [file, package])))


def _is_installed(file: str) -> bool:
    path = PurePath(file)
    if file.startswith("<frozen") or not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    return any(map(path.is_relative_to, _LIBRARY_FOLDERS))


class Span(NamedTuple):
    """The text of one expression, from a line and column to a line and column."""

    file: str
    start: tuple[int, int]
    end: tuple[int, int]

    def holds(self, other: "Span") -> bool:
        return self.file == other.file and self.start <= other.start and other.end <= self.end


# By the code's id, since hashing code is slow. Holding the code keeps that id its own.
_spans: dict[tuple[int, int], tuple[CodeType, Span]] = {}


def running_span(frame: FrameType) -> Span:
    code = frame.f_code
    found = _spans.get((id(code), frame.f_lasti))
    if found is None:
        if len(_spans) >= REMEMBERED_SPANS:
            _spans.clear()
        position = next(islice(code.co_positions(), frame.f_lasti // 2, None))
        line, end_line, column, end_column = (number or 0 for number in position)
        span = Span(code.co_filename, (line, column), (end_line, end_column))
        found = _spans[id(code), frame.f_lasti] = code, span
    return found[1]


class Caller(NamedTuple):
    frame: FrameType  # The nearest that is the user's.
    direct: bool = True  # False if `explain` or a library made the call.
    ours: FrameType | None = None  # The outermost of our own functions that led to the op.
    library: str = ""  # The package that the user's line called, if that ran the op.
    inner: FrameType | None = None  # Where in a library the op was called.
    loading: bool = False  # One of torch's own datasets or loaders made the call.

    @classmethod
    def above(cls, frame: FrameType, outside: FrameType, runner: CodeType) -> "Caller":
        """Walk up from `frame`. Past `runner`, the nearest user code is `outside`."""
        ours = inner = None
        library, loading = "", False
        while frame.f_code is not runner and frame.f_back is not None and frame is not outside:
            module = frame.f_globals.get("__name__") or ""
            package = module.partition(".")[0]
            if package == "stridewise":
                ours = frame if inner is None and module not in _OUR_WRAPPERS else ours
            elif is_users(frame.f_code.co_filename, module):
                break
            elif module not in _TORCH_WRAPPERS:
                # Every layer is called through torch's `Module`, whichever package it is from.
                if module != "torch.nn.modules.module" or not library:
                    library = package
                inner = inner or frame
                loading |= module.startswith("torch.utils.data.")
            frame = frame.f_back
        if frame.f_code is runner:
            return cls(outside, False, ours, library, inner, loading)
        return cls(frame, inner is None, ours, library, inner, loading)

    @property
    def line(self) -> SourceLine:
        return SourceLine(self.frame.f_code.co_filename, self.frame.f_lineno or 0)

    @property
    def through_compat(self) -> bool:
        return bool(self.ours and self.ours.f_globals["__name__"].startswith("stridewise.compat."))
