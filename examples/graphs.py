"""The graph that the examples run on: a seeded one, or one from an .npz file with these arrays.

edges                    integers [edges, 2], undirected, each stored once
node_features            floats [nodes, features]
node_labels              integers [nodes]; only for training, as are the masks
train_masks, test_masks  bools [splits, nodes]; the first split is used
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

# For each array: its kinds of dtype, its shape, and how to say so.
LAYOUT = {
    "node_features": ("fiub", ("nodes", None), "numbers of shape [nodes, features]"),
    "edges": ("iu", (None, 2), "integers of shape [edges, 2]"),
    "node_labels": ("iub", ("nodes",), "integers of shape [nodes]"),
    "train_masks": ("b", (None, "nodes"), "bools of shape [splits, nodes]"),
    "test_masks": ("b", (None, "nodes"), "bools of shape [splits, nodes]"),
}


class Graph(NamedTuple):
    """Each undirected edge appears twice, once in each direction."""

    features: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray

    def __str__(self) -> str:
        nodes, width = self.features.shape
        return f"{nodes:,} nodes, {len(self.senders):,} directed edges, {width} features"


class Task(NamedTuple):
    """Classes numbered from 0, and the nodes to train and to test on."""

    labels: np.ndarray
    train: np.ndarray
    test: np.ndarray


def load_graph(path: Path | None) -> Graph:
    arrays = _read(path, ["node_features", "edges"])
    one_end, other_end = arrays["edges"].astype(np.int64).T
    return Graph(
        arrays["node_features"],
        senders=np.concatenate([one_end, other_end]),
        receivers=np.concatenate([other_end, one_end]),
    )


def load_task(path: Path | None) -> Task:
    arrays = _read(path, ["node_features", "node_labels", "train_masks", "test_masks"])
    return Task(
        labels=np.unique(arrays["node_labels"], return_inverse=True)[1],
        train=np.flatnonzero(arrays["train_masks"][0]),
        test=np.flatnonzero(arrays["test_masks"][0]),
    )


def _seeded(nodes: int = 8000, edges: int = 150_000, classes: int = 4) -> dict[str, np.ndarray]:
    """Most edges join nodes of one class, and a node's own features hardly give its class away."""
    rng = np.random.default_rng(0)
    labels = np.arange(nodes) % classes
    # The square makes a few nodes hubs, as in real graphs.
    starts = (rng.random(edges) ** 2 * nodes).astype(np.int64)
    alike = rng.integers(nodes // classes, size=edges) * classes + labels[starts]
    ends = np.where(rng.random(edges) < 0.6, alike, rng.integers(nodes, size=edges))
    features = 0.2 * rng.normal(size=(classes, 16))[labels] + rng.normal(size=(nodes, 16))
    train = rng.random((1, nodes)) < 0.5
    return {
        "node_features": features.astype(np.float32),
        "edges": np.stack([starts, ends], axis=1),
        "node_labels": labels,
        "train_masks": train,
        "test_masks": ~train,
    }


def _read(path: Path | None, names: list[str]) -> dict[str, np.ndarray]:
    if path is None:
        return _seeded()
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: np.asarray(archive[name]) for name in names if name in archive}
    except Exception as error:  # zipfile, zlib and NumPy's parser each raise their own kinds
        sys.exit(f"error: cannot read {path} as an .npz file: {error}")
    try:
        _check_layout(arrays, names)
        with np.errstate(over="ignore"):
            arrays["node_features"] = arrays["node_features"].astype(np.float32)
        _check_values(arrays)
    except ValueError as error:
        sys.exit(f"error: {path} is not a graph: {error}")
    return arrays


def _check_layout(arrays: dict[str, np.ndarray], names: list[str]) -> None:
    for name in names:
        kinds, shape, words = LAYOUT[name]
        if name not in arrays:
            raise ValueError(f"it has no {name} ({words})")
        array = arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted is None
            or size == (len(arrays["node_features"]) if wanted == "nodes" else wanted)
            for size, wanted in zip(array.shape, shape, strict=True)
        )
        if array.dtype.kind not in kinds or not fits:
            raise ValueError(f"{name} must be {words}, not {array.dtype} {list(array.shape)}")


def _check_values(arrays: dict[str, np.ndarray]) -> None:
    features = arrays["node_features"]
    if not features.size or not np.isfinite(features).all():
        raise ValueError("node_features is empty, or holds a value that is no finite float32")
    for name, array in arrays.items():
        if name == "edges" and (strays := array[(array < 0) | (array >= len(features))]).size:
            raise ValueError(
                f"edges names node {strays[0]}, but nodes are 0 to {len(features) - 1}"
            )
        if name.endswith("_masks") and not array[:1].any():
            raise ValueError(f"the first split of {name} has no nodes")
