"""Writing a file so that it is whole or absent, whenever the process dies."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..errors import CtxembError


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that readers see the old content or the new, whenever the process dies."""
    write_all_atomically({path: content})


def write_all_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write several files atomically. No file is replaced before all are written."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            drafts.enter_context(atomic_path(path)).write_bytes(content)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a name whose file takes the place of `path` if the block succeeds."""
    draft = path.with_name(draft_name(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        flush(draft)
        draft.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        if draft.exists():
            draft.unlink()


def remove_drafts(folder: Path, of: str | None = None) -> None:
    """Delete the unfinished files and folders that killed runs have left in a folder.

    of: the name whose drafts are meant. By default, all are.
    """
    for draft in folder.glob(f".{glob.escape(of) if of else '*'}.????????.partial"):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def draft_name(path: Path) -> str:
    """A hidden name for the unfinished form of a file or folder."""
    return f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial"


def flush(path: Path) -> None:
    """Make the system write a file to its disk."""
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


def cannot_write(path: Path, error: OSError) -> CtxembError:
    """The error for a path that the system would not let us write."""
    return CtxembError(f"Cannot write {path}: {error.strerror or error}")
