"""Naming any folder in a config, where a `$` would begin a variable."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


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
