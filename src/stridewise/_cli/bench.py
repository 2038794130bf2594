"""`stridewise bench`: time the ops beside NumPy, SciPy, torch, Paddle, JAX and ONNX Runtime."""

import argparse
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from .._errors import StridewiseError
from .._native.threads import MAX_THREADS, get_num_threads

DEFAULT_FAMILIES = ["copy", "gather", "scatter", "aggregate", "small"]
ON_REQUEST = ["awkward", "scaling", "sweep", "indexing", "groups", "steps", "models"]
# What a family cannot run without.
NEEDS = {
    "awkward": ["torch", "numpy_groupies", "numba", "numbagg"],
    "groups": [
        *("numpy_groupies", "numba", "numbagg", "pandas", "polars", "pyarrow", "duckdb", "flox"),
        *("scipy", "distributed"),
    ],
    "steps": ["torch"],
    "models": ["torch", "torch_geometric"],
}
# Give every library huge pages, from one heap that is never given back. Both variables are read
# only when a process starts.
LEVELLED = {
    "GLIBC_TUNABLES": (
        "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
        ":glibc.malloc.trim_threshold=17179869184:glibc.malloc.arena_max=1"
    ),
    "THP_MEM_ALLOC_ENABLE": "1",
}


def _output_file(text: str) -> Path:
    """Check the path now, rather than after minutes of timing."""
    path = Path(text)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to {text!r}")
    return path


def _chart_file(text: str) -> Path:
    if not find_spec("matplotlib"):
        raise argparse.ArgumentTypeError("needs matplotlib, which comes with the 'bench' extra")
    if Path(text).suffix.lower() not in (".svg", ".png", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .svg, .png or .pdf")
    return _output_file(text)


def _graph_file(text: str) -> Path:
    from .._bench.graphs import read_edges

    try:
        read_edges(Path(text))
    except StridewiseError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return Path(text)


def _thread_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise argparse.ArgumentTypeError(f"must be a number from 1 to {MAX_THREADS}, not {text!r}")
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number from 0, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--family",
        choices=DEFAULT_FAMILIES + ON_REQUEST,
        action="append",
        help=f"may be repeated; default: all but {', '.join(ON_REQUEST)}",
    )
    add("--quick", action="store_true", help="smaller data and fewer rounds: under a minute")
    add("--threads", type=_thread_count, metavar="N", help="for every library")
    add("--levelled", action="store_true", help="give every library huge pages and reused memory")
    add(
        "--graph",
        type=_graph_file,
        metavar="FILE",
        help="for steps and models: an .npz whose 'edges', [E, 2], has each undirected edge once",
    )
    add("--seed", type=_seed, default=0, metavar="N", help="for the sweep: draw other calls")
    add("--json", type=_output_file, metavar="FILE", help="save every timing")
    add("--plot", type=_chart_file, metavar="FILE", help="save a chart of the scores")


def _run_levelled(args: argparse.Namespace) -> int:
    command = [sys.executable, "-m", "stridewise", "bench", "--levelled", *["--quick"] * args.quick]
    command += [f"--family={family}" for family in args.family or ()]
    for option in ("threads", "graph", "seed", "json", "plot"):
        if value := getattr(args, option):
            command.append(f"--{option}={value}")
    return subprocess.run(command, env=os.environ | LEVELLED, check=False).returncode


def run(args: argparse.Namespace) -> int:
    families = args.family or DEFAULT_FAMILIES
    if args.graph and {"steps", "models"}.isdisjoint(families):
        raise StridewiseError("--graph is used only by --family steps and --family models")
    for family in families:
        if missing := [name for name in NEEDS.get(family, ()) if not find_spec(name)]:
            needs = ", ".join(missing)
            raise StridewiseError(f"--family {family} needs {needs}, from the 'bench' extra")
    if args.levelled and not LEVELLED.items() <= os.environ.items():
        return _run_levelled(args)
    from .._bench import report, runner

    threads = args.threads or get_num_threads()
    settings, outcomes = runner.run_families(families, threads, args.quick, args.graph, args.seed)
    if args.json:
        report.write_json(args.json, settings | {"levelled": args.levelled}, outcomes)
    if args.plot:
        how = "levelled" if args.levelled else "as installed"
        title = (
            f"Against the fastest of {', '.join(settings['versions'])} ({threads} threads, {how})"
        )
        report.write_chart(args.plot, title, outcomes)
    return 0
