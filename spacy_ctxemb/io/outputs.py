"""Writing a command's output without losing anything else.

Every command follows one rule. An output that exists is replaced only with `--force`. Even then,
only the files that the same command wrote earlier are replaced, and never an input.

A command that writes a folder holds `claim_folder` while it works. One that writes a file calls
`check_file_output` before it starts, and `write_atomically` or `atomic_path` at its end.
"""

import ctypes
import glob
import json
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from ..errors import CtxembError

# The paths that a command reads. None and names that are no path, such as URLs, are passed over.
Inputs = Iterable[str | Path | None]

_LOCK = ".ctxemb.partial.lock"
# While a folder's files are replaced one by one, the old and the new ones wait in these two.
_FORMER, _READY = ".ctxemb-former.partial", ".ctxemb-ready.partial"
_VOCAB_FILES = ("strings.json", "lookups.bin", "vectors", "vectors.cfg", "key2row")
_WRITTEN_BY = "written_by"


class Pipeline(Protocol):
    """What is needed of spaCy's `Language`. The networks use this module, and know no spaCy."""

    @property
    def meta(self) -> dict[str, Any]:
        """What is saved as `meta.json`."""

    def to_disk(self, path: Path) -> None:
        """Write the pipeline into a folder."""


@dataclass(frozen=True)
class OutputKind:
    """What a command writes into a folder.

    command: its name in messages, such as "ctxemb annotate".
    find: lists the files in a folder that an earlier run of the command wrote, if there was one.
    advice: what to do when such files are found and may not be replaced.
    """

    command: str
    find: Callable[[Path], list[Path]]
    advice: str = "Choose another output, or pass --force."


@dataclass
class OutputFolder:
    """A folder that this run alone may write to. It comes from `claim_folder`."""

    path: Path
    kind: OutputKind
    is_new: bool

    @contextmanager
    def replace(self, keep: Iterable[str] = ()) -> Iterator[Path]:
        """Yield an empty folder. If the block succeeds, its files replace the earlier output.

        keep: names of the earlier output's files or subfolders that stay.
        """
        folder = self.path.resolve()
        draft = folder / _draft_name(folder)
        try:
            draft.mkdir()
            yield draft
            for file in files_matching(draft, "**/*"):
                _flush(file)
            kept = [folder / name for name in keep]
            earlier = [f for f in self.kind.find(folder) if not any(map(f.is_relative_to, kept))]
            # A folder that the user made, or works in, must remain the same folder.
            may_swap = (self.is_new or earlier) and not Path.cwd().is_relative_to(folder)
            if not (may_swap and _holds_only(folder, earlier) and _swap(draft, folder)):
                _replace_files(folder, earlier, draft)
        except OSError as error:
            raise _cannot_write(self.path, error) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def claim_folder(
    path: str | Path, kind: OutputKind, *, force: bool, inputs: Inputs = (), resume: bool = False
) -> Iterator[OutputFolder]:
    """Check that a command may write to a folder, and lock it against other runs for the block.

    The folder must be missing or empty, or hold an earlier output of this kind. The last needs
    `force` or `resume`. Nothing is replaced until `OutputFolder.replace` is called.
    """
    path, inputs = Path(path), list(inputs)
    if path.exists() and not path.is_dir():
        raise CtxembError(f"{path} is a file. Name a folder to write.")
    check_inputs_survive(path, inputs)
    with lock_folder(path) as is_new:
        _settle(path)
        if not (earlier := kind.find(path)) and not is_vacant(path):
            raise CtxembError(
                f"{path} holds other files, which `{kind.command}` did not write and --force will "
                "not replace. Choose a new or empty folder."
            )
        if earlier and not (force or resume):
            raise CtxembError(f"{path} exists already. {kind.advice}")
        for file in earlier if force else ():
            check_inputs_survive(file, inputs)
        for folder in {path, *(file.parent for file in earlier)}:
            remove_drafts(folder)
        _remove_drafts_beside(path.resolve())
        yield OutputFolder(path, kind, is_new)


def check_file_output(path: Path, *, force: bool, inputs: Inputs = ()) -> None:
    """Check that a command may write a file: it is no input, and is new unless `force` is set."""
    if path.is_dir():
        raise CtxembError(f"{path} is a folder. Name a file to write.")
    check_inputs_survive(path, inputs)
    if path.exists() and not force:
        raise CtxembError(f"{path} exists already. Choose another output, or pass --force.")


def check_inputs_survive(output: Path, inputs: Inputs) -> None:
    """Refuse an output that is an input, or that lies in a folder of inputs."""
    for path in filter(os.path.exists, (Path(given) for given in inputs if given)):
        # Of a pipeline's folder only its own files are read, so a report may go beside them.
        files = pipeline_files(path)
        if output.exists() and any(map(output.samefile, [path, *files])):
            raise CtxembError(f"Writing {output} would delete {path}. Choose another --output.")
        if not files and output.resolve().is_relative_to(path.resolve()):
            raise CtxembError(f"--output {output} lies inside the input {path}. Choose another.")


def is_vacant(path: Path) -> bool:
    """Whether a path is missing, or a folder that holds nothing but what a killed run left."""
    if not path.is_dir():
        return not path.exists()
    return all(map(_is_temporary, path.iterdir()))


def files_matching(folder: Path, *patterns: str) -> list[Path]:
    """The files below a folder that match any of the glob patterns."""
    return sorted({f for pattern in patterns for f in folder.glob(pattern) if f.is_file()})


def pipeline_kind(
    command: str, *extra_files: str, unmarked: Callable[[Path, dict[str, Any]], bool] | None = None
) -> OutputKind:
    """The kind of output of a command that writes a spaCy pipeline with `save_pipeline`.

    extra_files: glob patterns for what the command writes beside the pipeline.
    unmarked: given a folder and its meta, recognises the pipelines of release 0.1.0, which did
        not record the command.
    """

    def find(folder: Path) -> list[Path]:
        meta = _read_meta(folder)
        if _WRITTEN_BY in meta:
            is_ours = meta[_WRITTEN_BY] == command
        else:
            is_ours = bool(meta and unmarked and unmarked(folder, meta))
        if not is_ours:
            return []
        return sorted({*pipeline_files(folder), *files_matching(folder, *extra_files)})

    return OutputKind(command, find)


def save_pipeline(nlp: Pipeline, folder: Path, kind: OutputKind) -> None:
    """Save a pipeline, and record in its meta which command may replace it."""
    nlp.meta[_WRITTEN_BY] = kind.command
    nlp.to_disk(folder)


def pipeline_files(folder: Path) -> list[Path]:
    """The files that make up the spaCy pipeline in a folder, or none if it holds no pipeline."""
    if not (meta := _read_meta(folder)):
        return []
    parts = {"tokenizer", *map(str, meta.get("components", ()))}
    subfolders = [entry for entry in folder.iterdir() if entry.name in parts]
    vocab = (f"vocab/{name}" for name in _VOCAB_FILES)
    return [
        *files_matching(folder, "config.cfg", "meta.json", "tokenizer", *vocab),
        *(file for subfolder in subfolders for file in files_matching(subfolder, "**/*")),
    ]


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
    draft = path.with_name(_draft_name(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        _flush(draft)
        draft.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        if draft.exists():
            draft.unlink()


def remove_drafts(folder: Path) -> None:
    """Delete the unfinished files and folders that killed runs have left in a folder."""
    for draft in folder.glob(".*.????????.partial"):
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


@contextmanager
def lock_folder(folder: Path) -> Iterator[bool]:
    """Hold a folder's lock, and yield whether the folder had to be made.

    The lock lies inside the folder, whose parent may be read-only or differ between containers.
    The system releases it when a process dies, so a killed run blocks nothing.
    """
    is_new, lock = not folder.exists(), FileLock(folder.resolve() / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise CtxembError(
            f"Another run is writing to {folder}. Wait for it to end, or choose another output."
        ) from error
    except OSError as error:
        raise _cannot_write(folder, error) from error
    try:
        yield is_new
    finally:
        with suppress(OSError):  # Windows cannot delete an open file. There `release` does it.
            Path(lock.lock_file).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):  # This succeeds only if the run wrote nothing.
                folder.rmdir()


def _remove_drafts_beside(folder: Path) -> None:
    """A run that was killed inside `_swap` has left a whole folder next to this one."""
    for draft in folder.parent.glob(f".{glob.escape(folder.name)}.????????.partial"):
        shutil.rmtree(draft, ignore_errors=True)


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
        _settle(folder)
    for parent in sorted({p for f in earlier for p in f.relative_to(folder).parents[:-1]})[::-1]:
        with suppress(OSError):  # A subfolder goes only if it is empty now.
            (folder / parent).rmdir()


def _settle(folder: Path) -> None:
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


def _read_meta(folder: Path) -> dict[str, Any]:
    try:
        meta = json.loads((folder / "meta.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return meta if isinstance(meta, dict) and (folder / "config.cfg").is_file() else {}


def _is_temporary(entry: Path) -> bool:
    return entry.name == _LOCK or entry.match(".*.partial")


def _draft_name(path: Path) -> str:
    return f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial"


def _flush(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


def _cannot_write(path: Path, error: OSError) -> CtxembError:
    return CtxembError(f"Cannot write {path}: {error.strerror or error}")
