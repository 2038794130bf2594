"""The mean of each node's neighbours' features, checked against NumPy and timed beside it."""

import argparse
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from graphs import Graph, load_graph

import stridewise as sw


def with_numpy(graph: Graph, degrees: np.ndarray) -> np.ndarray:
    totals = np.zeros_like(graph.features)
    np.add.at(totals, graph.receivers, graph.features[graph.senders])
    return totals / degrees


def with_index_add(graph: Graph, degrees: np.ndarray) -> np.ndarray:
    messages = sw.index_select(graph.features, 0, graph.senders)
    return sw.index_add_(np.zeros_like(graph.features), 0, graph.receivers, messages) / degrees


def with_aggregate(graph: Graph, degrees: np.ndarray) -> np.ndarray:
    return sw.aggregate(
        graph.features, graph.receivers, "mean", take=graph.senders, size=len(degrees), fill=0
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", type=Path, help="an .npz file, as graphs.py describes")
    graph = load_graph(parser.parse_args().graph)
    print(f"{graph}; {sw.get_num_threads()} threads; best of 3 runs")

    counts = np.bincount(graph.receivers, minlength=len(graph.features))
    degrees = np.maximum(counts, 1).astype(np.float32)[:, None]  # a lone node's mean is 0
    expected = with_numpy(graph, degrees)
    for name, mean in [
        ("NumPy indexing + add.at", with_numpy),
        ("index_select + index_add", with_index_add),
        ("aggregate", with_aggregate),
    ]:
        # aggregate sums a large group more accurately than add.at does, so last digits may differ.
        if not np.allclose(mean(graph, degrees), expected, rtol=1e-4, atol=1e-5):
            sys.exit(f"error: {name} differs from NumPy")
        seconds = min(timeit.repeat(partial(mean, graph, degrees), number=1, repeat=3))
        print(f"{name:26}{seconds * 1e3:8.1f} ms")
    print("The results match NumPy's.")


if __name__ == "__main__":
    main()
