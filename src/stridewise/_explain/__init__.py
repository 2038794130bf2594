"""Draws what each layout and index op in a user's code did.

record -> steps -> scene -> render
"""

from .api import explain
from .explanation import Explanation
from .steps.step import Step

__all__ = ["Explanation", "Step", "explain"]
