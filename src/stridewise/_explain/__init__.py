"""Draws what each layout and index op in a user's code did.

record -> steps -> scene -> terminal | svg | html
"""

from .explanation import Explanation, explain
from .steps.step import Step

__all__ = ["Explanation", "Step", "explain"]
