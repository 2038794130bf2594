"""The graph that the calls inside a step run on: generated, or read from a file."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from .._errors import StridewiseError
from .._rules.dtypes import Array

NODES, UNDIRECTED_EDGES = 12_000, 500_000
# Of the logarithm of a node's degree. The largest degree is then some 100 times the median.
_SPREAD = 1.2


def generated_edges(shrink: int) -> Array:
    """Undirected edges as [E, 2], in random order, with skewed degrees."""
    rng = np.random.default_rng(0)
    odds = rng.lognormal(sigma=_SPREAD, size=NODES // shrink)
    return rng.choice(len(odds), (UNDIRECTED_EDGES // shrink, 2), p=odds / odds.sum())


def _stored_edges(path: Path) -> Array:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("it is not an .npz file")
        file.seek(0)
        with np.load(file, allow_pickle=False) as arrays:
            if "edges" not in arrays:
                raise ValueError(f"it has no array named 'edges', only {arrays.files}")
            edges = np.asarray(arrays["edges"])
    if edges.ndim != 2 or edges.shape[1] != 2 or not len(edges):
        raise ValueError(f"'edges' must have shape [E, 2] with E > 0, not {list(edges.shape)}")
    if edges.dtype.kind not in "iu":
        raise ValueError(f"'edges' must hold integers, not {edges.dtype}")
    if edges.min() < 0:
        raise ValueError(f"'edges' must not hold negative nodes, such as {edges.min()}")
    return edges


def read_edges(path: Path) -> Array:
    """The undirected edges in an .npz file, with the nodes renumbered to leave no gaps."""
    try:
        edges = _stored_edges(path)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise StridewiseError(f"cannot read a graph from {str(path)!r}: {reason}") from error
    return np.searchsorted(np.unique(edges), edges)
