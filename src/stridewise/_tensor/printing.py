"""Tensors as text, character for character as PyTorch prints them by default."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._rules.dtypes import Array
from .promotion import DEFAULTS, Category, category_of, float32

PREFIX = "tensor("
LINE_WIDTH = 80
SUMMARISE_ABOVE = 1000  # elements
EDGE = 3  # What a summary keeps at each end of a dim.


def format_tensor(array: Array) -> str:
    notes = []
    if array.size:
        text = PREFIX + _body(array)
        obvious_dtype = array.dtype in DEFAULTS.values()
    else:
        text = PREFIX + "[]"
        obvious_dtype = array.dtype == float32
        if array.ndim != 1:
            notes.append(f"size={array.shape}")
    if not obvious_dtype:
        notes.append(f"dtype=torch.{array.dtype}")

    column = len(text.rpartition("\n")[2]) + 2  # PyTorch starts this count two too high.
    for note in notes:
        column += len(note) + 2
        if column <= LINE_WIDTH:
            text += f", {note}"
        else:
            text += f",\n{' ' * len(PREFIX)}{note}"
            column = len(PREFIX) + len(note)
    return text + ")"


def format_storage(flat: Array, kind: str) -> str:
    lines = [f" {value}" for value in flat.tolist()] or [" "]
    return "\n".join([*lines, f"[torch.storage.{kind} of size {flat.size}]"])


def _body(array: Array) -> str:
    cut = [array.size > SUMMARISE_ABOVE and size > 2 * EDGE for size in array.shape]
    shown = _edges(array) if any(cut) else array.copy()
    cell, width = _cell_format(shown)

    def block(values: Any, dim: int) -> str:
        if dim == array.ndim:
            return cell(values)
        parts = [block(value, dim + 1) for value in values]
        below = array.ndim - dim - 1
        indent = len(PREFIX) + dim
        if cut[dim]:
            parts.insert(EDGE, "..." if below else " ...")
        if not below:
            count = max(1, (LINE_WIDTH - indent) // (width + 2))
            parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
        separator = "," + "\n" * max(below, 1) + " " * (indent + 1)
        return f"[{separator.join(parts)}]"

    return block(shown.tolist(), 0)


def _edges(array: Array) -> Array:
    """Both ends of every long dim. Nothing else is read, so the array may be of any size."""
    long_dims = array.squeeze()  # NumPy takes fewer index arrays than it allows dims.
    ends = [*range(EDGE), *range(-EDGE, 0)]
    gathered = long_dims[np.ix_(*(ends if n > 2 * EDGE else range(n) for n in long_dims.shape))]
    return gathered.reshape([min(size, 2 * EDGE) for size in array.shape])


def _cell_format(shown: Array) -> tuple[Callable[[Any], str], int]:
    """One way to write every value, so that the columns line up, and its width."""
    kind = category_of(shown.dtype)
    values = shown.ravel().tolist()
    if kind == Category.FLOAT:
        return _float_format(values)
    if kind == Category.COMPLEX:
        real, real_width = _float_format([value.real for value in values])
        imag, imag_width = _float_format([value.imag for value in values])

        def cell(value: complex) -> str:
            second = imag(value.imag).lstrip()
            return f"{real(value.real)}{'' if second[0] == '-' else '+'}{second}j"

        return cell, real_width + imag_width + 1
    width = max(len(str(value)) for value in values)
    return lambda value: str(value).rjust(width), width


def _float_format(values: list[float]) -> tuple[Callable[[float], str], int]:
    # Zeros, infinities and NaNs have no say in the notation or the width.
    telling = [value for value in values if value and math.isfinite(value)]
    low, high = min(map(abs, telling), default=1), max(map(abs, telling), default=1)
    if high / low > 1000 or high > 1e8 or low < 1e-4:
        spec = ".4e"
    else:
        spec = "#.0f" if all(value.is_integer() for value in telling) else ".4f"
    width = max((len(format(value, spec)) for value in telling), default=1)
    return lambda value: format(value, spec).rjust(width), width
