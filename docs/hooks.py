"""What MkDocs needs in order to build the manual from the repository as it is.

The site has the repository's own layout, with the README at its root and these pages in `docs/`.
A relative link therefore works in both, and none has to be rewritten.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
_LINKED_PATH = re.compile(r"\]\(([^)#:]+)[)#]")
_ARGUMENT_NAMES = re.compile(r"^(\w+(?:, \w+)*): ", re.MULTILINE)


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


class ArgumentLists(griffe.Extension):
    """Shows a docstring's `name: meaning` lines as a list, which Markdown would run together."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Rewrite one docstring."""
        if obj.docstring:
            obj.docstring.value = _ARGUMENT_NAMES.sub(r"- `\1`: ", obj.docstring.value)
