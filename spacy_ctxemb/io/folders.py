"""Locking a folder, and replacing its files.

A killed run leaves either the old files or the new.
"""

import ctypes
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import CtxembError
from .atomic import cannot_write

_LOCK = ".ctxemb.partial.lock"
# While a folder's files are replaced one by one, the old and the new ones wait in these two.
_FORMER, _READY = ".ctxemb-former.partial", ".ctxemb-ready.partial"


def files_matching(folder: Path, *patterns: str) -> list[Path]:
    """The files below a folder that match any of the glob patterns."""
    return sorted({f for pattern in patterns for f in folder.glob(pattern) if f.is_file()})


def is_vacant(path: Path) -> bool:
    """Whether a path is missing, or a folder that holds nothing but what a killed run left."""
    if not path.is_dir():
        return not path.exists()
    return all(map(_is_temporary, path.iterdir()))


@contextmanager
def lock_folder(folder: Path) -> Iterator[bool]:
    """Hold a folder's lock, and yield whether the folder had to be made.

    The lock lies inside the folder, whose parent may be read-only or differ between containers.
    The system releases it when a process dies, so a killed run blocks nothing.
    """
    from filelock import FileLock, Timeout  # It is slow to import, and no prediction needs it.

    is_new, lock = not folder.exists(), FileLock(folder.resolve() / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise CtxembError(
            f"Another run is writing to {folder}. Wait for it to end, or choose another output."
        ) from error
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        yield is_new
    finally:
        with suppress(OSError):  # Windows cannot delete an open file. There `release` does it.
            Path(lock.lock_file).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):  # This succeeds only if the run wrote nothing.
                folder.rmdir()


def replace_contents(folder: Path, earlier: list[Path], draft: Path, *, may_swap: bool) -> None:
    """Put the files of a draft, which lies inside the folder, in the place of the earlier ones.

    may_swap: the folder itself may be replaced, which takes only one step.
    """
    if not (may_swap and _holds_only(folder, earlier) and _swap(draft, folder)):
        _replace_files(folder, earlier, draft)


def _holds_only(folder: Path, files: list[Path]) -> bool:
    expected = {*files, *(parent for file in files for parent in file.parents)}

    def is_expected(entry: Path) -> bool:
        if entry not in expected or entry.is_symlink():
            return _is_temporary(entry)
        return entry.is_file() or all(map(is_expected, entry.iterdir()))

    return is_expected(folder)


def _swap(draft: Path, folder: Path) -> bool:
    """Put a draft in its parent's place in one step, where Linux and the file system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if rename is None:
        return False
    beside = folder.with_name(draft.name)
    try:
        (draft / _LOCK).hardlink_to(folder / _LOCK)  # The new folder is then locked from the start.
        shutil.copymode(folder, draft)
        draft.rename(beside)
    except OSError:  # The folder is a mount point, or its parent is read-only.
        (draft / _LOCK).unlink(missing_ok=True)
        return False
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    if rename(here, bytes(beside), here, bytes(folder), exchange) == 0:
        shutil.rmtree(beside, ignore_errors=True)
        return True
    beside.rename(draft)
    (draft / _LOCK).unlink()
    return False


def _replace_files(folder: Path, earlier: list[Path], draft: Path) -> None:
    """Move the earlier files out and the draft's files in, and leave all others where they are."""
    for file in files_matching(draft, "**/*"):
        if (target := folder / file.relative_to(draft)).exists() and target not in earlier:
            raise CtxembError(f"{target} is in the way, and no earlier run wrote it. Move it away.")
    try:
        for file in earlier:
            _move(file, folder, folder / _FORMER)
        draft.rename(folder / _READY)
    finally:
        settle(folder)
    subfolders = {parent for file in earlier for parent in file.relative_to(folder).parents[:-1]}
    for subfolder in sorted(subfolders, reverse=True):
        with suppress(OSError):  # It goes only if it is empty now.
            (folder / subfolder).rmdir()


def settle(folder: Path) -> None:
    """Finish `_replace_files` if the new files were ready, and otherwise undo it."""
    former, ready = folder / _FORMER, folder / _READY
    waiting = ready if ready.exists() else former
    for file in files_matching(waiting, "**/*"):
        _move(file, waiting, folder)
    for leftover in filter(Path.exists, (former, ready)):
        shutil.rmtree(leftover)


def _move(file: Path, source: Path, target: Path) -> None:
    moved = target / file.relative_to(source)
    moved.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(file, moved)


def _is_temporary(entry: Path) -> bool:
    """Whether a file or folder is a lock or a draft."""
    return entry.name == _LOCK or entry.match(".*.partial")
