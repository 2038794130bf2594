"""What is said of a call that failed."""

from dataclasses import dataclass
from typing import NamedTuple

from ..render.grids import grid
from ..render.scene import Drawing, Note
from ..snapshot import Snapshot
from ..step import Facts, Site, draw


class Advice(NamedTuple):
    why: str
    fix: str


@dataclass(frozen=True)
class BadCall(Facts):
    """Any other failure: the operands, beside the op's own message."""

    operands: dict[str, Snapshot]
    advice: Advice


@draw.register
def _draw(facts: BadCall, site: Site) -> Drawing:
    names = site.names
    return Drawing(
        sentence="These are the arrays that it was given." if facts.operands else "",
        grids=[grid(role, names, kept) for role, kept in facts.operands.items()],
        notes=[Note("why", facts.advice.why), Note("fix", facts.advice.fix)],
    )
