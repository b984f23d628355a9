"""Writing a command's output without losing anything else.

Every command follows one rule. An output that exists is replaced only with `--force`. Even then,
only the files that the same command wrote earlier are replaced, and never an input.

A command that writes a folder holds `claim_folder` while it works. One that writes a file calls
`check_file_output` before it starts, and writes it through `atomic.py`.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ..errors import CtxembError
from .atomic import cannot_write, draft_name, flush, remove_drafts
from .folders import (
    files_matching,
    is_vacant,
    lock_folder,
    remove_drafts_beside,
    replace_contents,
    settle,
)
from .interrupts import sigterm_as_interrupt, uninterrupted
from .saved_pipelines import pipeline_files, read_meta

# The paths that a command reads. None and names that are no path, such as URLs, are passed over.
Inputs = Iterable[str | Path | None]

_WRITTEN_BY = "written_by"
# It lies in the folder of a run that will replace another output. See `workplace.py`.
REPLACEMENT_MARK = ".ctxemb-replacement.partial"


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
    """A folder that this run alone may write to. It comes from `claim_folder`.

    may_swap: false if the folder itself must stay, with its hidden files.
    """

    path: Path
    kind: OutputKind
    is_new: bool
    may_swap: bool = True

    @contextmanager
    def replace(self, keep: Iterable[str] = ()) -> Iterator[Path]:
        """Yield an empty folder. If the block succeeds, its files replace the earlier output.

        keep: names of the earlier output's files or subfolders that stay.
        """
        folder = self.path.resolve()
        draft = folder / draft_name(folder)
        try:
            draft.mkdir()
            yield draft
            for file in files_matching(draft, "**/*"):
                flush(file)
            kept = [folder / name for name in keep]
            earlier = [f for f in self.kind.find(folder) if not any(map(f.is_relative_to, kept))]
            # A folder that the user made, or works in, must remain the same folder.
            may_swap = (self.is_new or earlier) and not Path.cwd().is_relative_to(folder)
            replace_contents(folder, earlier, draft, may_swap=self.may_swap and bool(may_swap))
        except OSError as error:
            raise cannot_write(self.path, error) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def save(self, write: Callable[[Path], object], *, interrupted: bool = False) -> Path:
        """Have `write` fill an empty folder, make that the output, and return where it went.

        An interrupted run never replaces an earlier output. It goes to `OUTPUT-interrupted`, with
        a number if that is taken too. Ctrl-C and SIGTERM are ignored until the files are in place.
        """
        with uninterrupted(), ExitStack() as stack:
            target = self
            if interrupted and self.kind.find(self.path):
                claim = claim_folder(path_beside(self.path), self.kind, force=False)
                target = stack.enter_context(claim)
            with target.replace() as draft:
                write(draft)
            return target.path


def path_beside(folder: Path) -> Path:
    """A free name for the result of an interrupted run, next to the folder it was meant for."""
    path = first = _first_beside(folder)
    number = 1
    while path.exists():
        number += 1
        path = first.with_name(f"{first.name}-{number}")
    return path


def paths_beside(folder: Path) -> list[Path]:
    """The names that `path_beside` has given for a folder, and that are still in use."""
    first = _first_beside(folder)
    pattern = re.compile(rf"{re.escape(first.name)}(-\d+)?")
    return sorted(path for path in first.parent.glob("*") if pattern.fullmatch(path.name))


def _first_beside(folder: Path) -> Path:
    """It lies inside a container's volume, whose parent may be read-only or may not last."""
    if folder.name in ("", ".."):
        folder = folder.resolve()
    is_alone = folder.is_mount() or not os.access(folder.parent, os.W_OK)
    return (folder if is_alone else folder.parent) / f"{folder.name}-interrupted"


@contextmanager
def claim_folder(
    path: str | Path, kind: OutputKind, *, force: bool, inputs: Inputs = (), resume: bool = False
) -> Iterator[OutputFolder]:
    """Check that a command may write to a folder, and lock it against other runs for the block.

    The folder must be missing or empty, or hold an earlier output of this kind. The last needs
    `force` or `resume`. Nothing is replaced until `OutputFolder.replace` is called. In the
    block, SIGTERM acts as Ctrl-C.
    """
    path, inputs = Path(path), list(inputs)
    if path.exists() and not path.is_dir():
        raise CtxembError(f"{path} is a file. Name a folder to write.")
    check_inputs_survive(path, inputs)
    with sigterm_as_interrupt(), lock_folder(path) as is_new:
        settle(path)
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
        remove_drafts_beside(path.resolve())
        # A folder that the user names as an output is one in its own right from then on.
        (path / REPLACEMENT_MARK).unlink(missing_ok=True)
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


def pipeline_kind(
    command: str, *extra_files: str, unmarked: Callable[[Path, dict[str, Any]], bool] | None = None
) -> OutputKind:
    """The kind of output of a command that writes a spaCy pipeline with `save_pipeline`.

    extra_files: glob patterns for what the command writes beside the pipeline.
    unmarked: given a folder and its meta, recognises the pipelines of release 0.1.0, which did
        not record the command.
    """

    def find(folder: Path) -> list[Path]:
        meta = read_meta(folder)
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
