"""What MkDocs needs in order to build the manual from the repository as it is.

The site has the repository's own layout, with the README at its root and these pages in `docs/`.
A relative link therefore works in both, and none has to be rewritten. The reference is completed
from the code: a registered name that it shows in bold gets its signature and docstring at the end
of that section, and Typer describes the commands.
"""

import posixpath
import re
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import griffe
import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from spacy.language import Language
from thinc.api import Config
from typer.cli import get_docs_for_click

from spacy_ctxemb.cli import app

ROOT = Path(__file__).resolve().parents[1]
_LINKED_PATH = re.compile(r"\]\(([^)#:]+)[)#]")
_ARGUMENT_NAMES = re.compile(r"^(\w+(?:, \w+)*): ", re.MULTILINE)
_BOLD_NAME = re.compile(r"\*\*`([^`]+)`\*\*")
_SECTION_START = re.compile(r"^(?=## )", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Gather the README, the pages in `docs/` and every file that they link to, and the theme."""
    site = Files(file for file in files if file.src_dir != config.docs_dir)
    waiting = ["README.md", *(f"docs/{page.src_uri}" for page in files.documentation_pages())]
    while waiting:
        path = waiting.pop()
        # A link to a missing file is left for MkDocs to report.
        if path in site.src_uris or not (ROOT / path).is_file():
            continue
        site.append(file := File(path, str(ROOT), config.site_dir, config.use_directory_urls))
        if file.is_documentation_page():
            for link in _LINKED_PATH.findall(file.content_string):
                waiting.append(posixpath.normpath(posixpath.join(posixpath.dirname(path), link)))
    return site


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Add the generated parts to the reference."""
    if page.file.src_uri != "docs/reference.md":
        return markdown
    parts = []
    for section in _SECTION_START.split(markdown):
        parts.append(section)
        parts.extend(_registered_function(name) for name in _BOLD_NAME.findall(section))
    return "".join(parts).replace("<!--commands-->", _commands())


def _registered_function(name: str) -> str:
    """Have mkdocstrings show a function under the name that a config calls it by."""
    points = distribution("spacy-ctxemb").entry_points.select(name=name)
    # `ctxemb` is also the name of the program.
    (point,) = (point for point in points if point.group != "console_scripts")
    entry = f"::: {point.module}.{point.attr}\n"
    entry += f"    options: {{heading: {name}, toc_label: {name}}}\n\n"
    if point.group == "spacy_factories":
        # A factory's defaults are in its decorator, and not in its signature.
        point.load()
        defaults = Config({name: Language.get_factory_meta(name).default_config})
        entry += f"```ini\n{defaults.to_str()}\n```\n\n"
    return entry


def _commands() -> str:
    command = typer.main.get_command(app)
    context = typer.Context(command)
    return get_docs_for_click(obj=command, ctx=context, indent=2, name="ctxemb")


class ArgumentLists(griffe.Extension):
    """Shows a docstring's `name: meaning` lines as a list, which Markdown would run together."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Rewrite one docstring."""
        if obj.docstring:
            obj.docstring.value = _ARGUMENT_NAMES.sub(r"- `\1`: ", obj.docstring.value)
