"""Explains a few lines of code as if they stood in a user's file."""

import linecache
from itertools import count
from textwrap import dedent, indent

import stridewise as sw

_numbers = count()


def as_function(code, **names):
    """It returns its variables. Its source is on record, so NumPy's and Paddle's ops are seen."""
    body = indent(dedent(code).strip(), "    ")
    source = f"def program({', '.join(f'{name}={name}' for name in names)}):\n{body}\n"
    source += "    return locals()\n"
    file = f"program{next(_numbers)}.py"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec", dont_inherit=True), names)
    return names["program"]


def explained(code, **names):
    return sw.explain(as_function(code, **names))


def said(explanation):
    """The text, whatever its line breaks."""
    return " ".join(str(explanation).split())


def warnings_of(explanation):
    return [warning for step in explanation.steps for warning in step.warnings]


def notes(explanation):
    """Those under the last step, by label."""
    return {note.label: note.text for note in explanation._scene().panels[-1].drawing.notes}


def pictures(explanation):
    return [panel.title for panel in explanation._scene().panels if not panel.brief]
