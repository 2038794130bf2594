"""A Griffe extension that prepares the sources for the API pages."""

import importlib
import inspect
import re
from typing import Any

import griffe

PUBLIC = (
    "stridewise",
    "stridewise.compat.numpy",
    "stridewise.compat.paddle",
    "stridewise.compat.torch_scatter",
)
EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.M)


class PublicNames(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Fence the examples, which Markdown would read as quotations."""
        if isinstance(obj, griffe.Object) and obj.docstring:
            obj.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        """Point each public function at its definition. Griffe only reads the sources, and would
        take one with the name of a submodule, such as `groupby`, for that submodule."""
        for path in PUBLIC:
            module = pkg.modules_collection[path]
            for name, value in vars(importlib.import_module(path)).items():
                if inspect.isfunction(value) and not name.startswith("_"):
                    defined = inspect.unwrap(value)
                    target = f"{defined.__globals__['__name__']}.{defined.__qualname__}"
                    module.members[name] = griffe.Alias(name, target, parent=module)
