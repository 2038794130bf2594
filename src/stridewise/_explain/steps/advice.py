"""What is said of a call that failed."""

from typing import NamedTuple


class Advice(NamedTuple):
    why: str
    fix: str
