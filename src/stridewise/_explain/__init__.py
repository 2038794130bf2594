"""Draws what each op in a user's code did.

`record` watches the code run, `ops` traces and draws each call, and `render` writes the picture.
"""

from .api import Explanation, explain
from .step import Step

__all__ = ["Explanation", "Step", "explain"]
