"""Putting users' names and paths into a config, which takes `${` for the start of a variable."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import CtxembError


def as_json(value: object) -> str:
    """A `$` is written as JSON's escape, since `spacy train` would leave `$$` doubled."""
    if "${" in (text := json.dumps(value)):
        raise CtxembError(
            f"A config cannot hold {text}, because spaCy takes ${{ for the start of a variable. "
            "Rename it, or for a folder name a link to it."
        )
    return text.replace("$", "\\u0024")


@contextmanager
def name_for_config(name: str | None) -> Iterator[str | None]:
    """The name itself, or for the block a link to it if it is a folder with a `$` in its path.

    No escape helps, because spaCy interpolates a config more than once.
    """
    if name is None or "$" not in str(folder := Path(name).absolute()) or not folder.is_dir():
        yield name
        return
    with TemporaryDirectory() as parent:
        link = Path(parent) / "linked"
        try:
            link.symlink_to(folder, target_is_directory=True)
        except OSError:  # Windows lets only some users make links.
            shutil.copytree(folder, link)
        yield str(link)
