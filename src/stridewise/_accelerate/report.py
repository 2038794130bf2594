"""What `report=True` prints: each indexing line of the model, and what became of it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch.fx import GraphModule, Node

from .nodes import is_on_cpu, is_tensor, name_of
from .steps import Rewrite

_INDEXING = re.compile(r"index_|scatter|gather|take|put_?$|masked_s|embedding|segment_|bincount")
_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n(?: {4}(.*))?')


class Report:
    """One model's. A line that several graphs share is printed once for each outcome."""

    def __init__(self) -> None:
        self._printed: set[tuple[str, str]] = set()

    def watching(self, module: GraphModule, rewrites: Sequence[Rewrite]) -> Callable[..., Any]:
        """Runs the module, and then prints what is new. Sizes decide, so only a run can tell."""
        outcomes = {node: rewrite.outcome for rewrite in rewrites for node in rewrite.covers}
        lines = [
            (_source_line(node), outcomes.get(node) or _why_left_alone(node))
            for node in module.graph.nodes
            if node in outcomes or _is_indexing(node)
        ]

        def run(*inputs: Any) -> Any:
            results = module.forward(*inputs)
            for place, outcome in lines:
                self._print(place, outcome if isinstance(outcome, str) else outcome())
            return results

        return run

    def _print(self, place: str, outcome: str) -> None:
        if (place, outcome) not in self._printed:
            self._printed.add((place, outcome))
            print(f"{place}\n    {outcome}")


def _is_indexing(node: Node) -> bool:
    if name_of(node) in ("getitem", "setitem"):
        key = node.args[1] if isinstance(node.args[1], tuple | list) else node.args[1:2]
        return is_tensor(node.args[0]) and any(map(is_tensor, key))
    return bool(_INDEXING.match(name_of(node)))


def _why_left_alone(node: Node) -> str:
    if not all(is_on_cpu(x) for x in node.all_input_nodes if is_tensor(x)):
        return "left to torch: it is off the CPU, or sparse"
    name = {"getitem": "x[key]", "setitem": "x[key] = values"}.get(name_of(node), name_of(node))
    return f"left to torch: we have no faster form of {name} with these arguments"


def _source_line(node: Node) -> str:
    """The innermost, since that is where the op is written."""
    frames = _FRAME.findall(f"{node.stack_trace}\n")
    file, number, code = frames[-1] if frames else ("?", "?", node.name)
    text = f"{Path(*Path(file).parts[-2:])}:{number}  {code.strip()}".rstrip()
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
