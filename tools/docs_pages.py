"""MkDocs hooks that add the pages which lie outside docs/.

Links are written to work in the repository. Here they are changed to lead to the same page on the
site. One that leads to no page is left for MkDocs to report.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parent.parent

# From the path in the repository to the path on the site.
MOVED = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    **{f"examples/{p.name}": f"examples/{p.stem}.md" for p in ROOT.glob("examples/*.py")},
    **{f"examples/{p.name}": f"examples/{p.name}" for p in ROOT.glob("examples/*.ipynb")},
}
SOURCES = {on_site: source for source, on_site in MOVED.items()}

# How a page weighs in a search, where the rest have 1. A name should find its own op first.
BOOSTS = {
    "api/ops.md": 2,
    "api/groups.md": 2,
    "groupby.md": 2,
    "numpy.md": 2,
    "api/compat.md": 0.5,
    "architecture.md": 0.3,
    "changelog.md": 0.3,
    "contributing.md": 0.3,
    "performance.md": 0.5,
}

CODE_OR_LINK = re.compile(r"^```.*?^```|`[^`]*`|\]\((?!\w+:|/)(?P<path>[^)#]+)", re.S | re.M)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, on_site in MOVED.items():
        text = (ROOT / source).read_text(encoding="utf-8")
        if source.endswith(".py"):
            text = f"---\nsearch:\n  exclude: true\n---\n# {source}\n\n````python\n{text}````\n"
        files.append(
            File.generated(config, on_site, content=text, inclusion=InclusionLevel.UNDEFINED)
        )
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    here = page.file.src_uri
    if here in BOOSTS:
        page.meta["search"] = {"boost": BOOSTS[here]}
    folder = posixpath.dirname(SOURCES.get(here, f"docs/{here}"))

    def relink(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(folder, match["path"]))
        on_site = MOVED.get(target) or posixpath.relpath(target, "docs")
        return "](" + posixpath.relpath(on_site, posixpath.dirname(here) or ".")

    def unescape_bars(row: re.Match[str]) -> str:
        """In a table's code, GitHub needs `\\|` for a bar, and Python-Markdown would show both."""
        return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0])

    return re.sub(r"^\|.*", unescape_bars, CODE_OR_LINK.sub(relink, markdown), flags=re.M)
