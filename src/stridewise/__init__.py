"""Gather, scatter and reshape tensors at memory speed, and see exactly what happened."""

from ._errors import DTypeError, IndexRangeError, ShapeError, StorageError, StridewiseError

__all__ = ["DTypeError", "IndexRangeError", "ShapeError", "StorageError", "StridewiseError"]
