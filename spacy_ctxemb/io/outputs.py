"""Writing outputs atomically, and never over what the user did not name."""

import ctypes
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..errors import CtxembError


def is_vacant(path: Path) -> bool:
    """Absent, or a folder with nothing in it but the drafts of a killed run."""
    if not path.is_dir():
        return not path.exists()
    return all(entry.match(".*.partial") for entry in path.iterdir())


def check_output(path: Path, *, force: bool) -> None:
    """Refuse to replace anything but an empty folder, unless the user asked for it."""
    if not force and not is_vacant(path):
        raise CtxembError(f"{path} exists already. Choose another output, or pass --force.")


def check_file_output(path: Path, *, force: bool) -> None:
    if path.is_dir():
        raise CtxembError(f"{path} is a folder. Name a file to write.")
    check_output(path, force=force)


def check_pipeline_output(path: Path, *, force: bool) -> None:
    """`force` replaces an earlier pipeline, but never a folder of other files."""
    check_output(path, force=force)
    if not is_vacant(path) and not all((path / n).is_file() for n in ("config.cfg", "meta.json")):
        raise CtxembError(f"{path} is not a spaCy pipeline, so --force will not replace it.")


def check_inputs_survive(output: Path, inputs: Iterable[Path]) -> None:
    for path in inputs:
        if path.resolve().is_relative_to(output.resolve()):
            raise CtxembError(f"Writing {output} would delete {path}. Choose another --output.")
        if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
            raise CtxembError(f"--output {output} lies inside the input {path}. Choose another.")


def write_atomically(path: Path, content: bytes) -> None:
    """Readers of `path` see the old content or the new, whenever the process dies."""
    write_all_atomically({path: content})


def write_all_atomically(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced before all are written."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            drafts.enter_context(atomic_path(path)).write_bytes(content)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a name whose file takes the place of `path` if the block succeeds."""
    draft = _sibling(path, "partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        _flush(draft)
        draft.replace(path)
    except OSError as error:
        raise CtxembError(f"Cannot write {path}: {error.strerror}") from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block succeeds."""
    path = path.resolve()
    draft, former = _sibling(path, "partial"), _sibling(path, "former")
    # An empty folder is filled instead: it may be a mount point or the working directory.
    fills = path.is_dir() and is_vacant(path)
    draft = path / draft.name if fills else draft
    try:
        remove_drafts(draft.parent, path.name)
        draft.mkdir(parents=True)
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            _flush(file)
        if fills:
            for entry in sorted(draft.iterdir()):
                entry.rename(path / entry.name)
        elif not _exchange(draft, path):
            if path.exists():
                path.rename(former)
            draft.rename(path)
    except OSError as error:
        raise CtxembError(f"Cannot write {path}: {error.strerror}") from error
    finally:
        if former.exists() and not path.exists():
            former.rename(path)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(former, ignore_errors=True)


def remove_drafts(folder: Path, name: str | None = None) -> None:
    """Delete what killed runs have left, for one output or for all."""
    for draft in folder.glob(f".{glob.escape(name) if name else '*'}.????????.partial"):
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def _flush(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where Linux and the file system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    return rename is not None and rename(here, bytes(first), here, bytes(second), exchange) == 0


def _sibling(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.{role}")
