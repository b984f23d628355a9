"""Writing a command's output without losing anything else.

Every command follows one rule. An output that exists is replaced only with `--force`. Even then,
only the files that the same command wrote earlier are replaced, and never an input.

A command that writes a file calls `check_file_output` before it starts, and writes it through
`atomic.py`. One that writes a folder holds `claim_folder` while it works, or `claim_workplace` if
it writes as it goes. Unfinished work never replaces an earlier output: it lies beside it, in
`OUTPUT-interrupted`.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import CtxembError
from .atomic import cannot_write, draft_name, flush, remove_drafts
from .folders import files_matching, is_vacant, lock_folder, replace_contents, settle
from .interrupts import sigterm_as_interrupt, uninterrupted
from .saved_pipelines import pipeline_files, read_meta

# The paths that a command reads. None and names that are no path, such as URLs, are passed over.
Inputs = Iterable[str | Path | None]

_WRITTEN_BY = "written_by"
# It lies in the folder of a run that will replace another output, so that resuming finds it.
_REPLACEMENT_MARK = ".ctxemb-replacement.partial"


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


@dataclass(frozen=True)
class OutputFolder:
    """A folder that this run alone may write to.

    replaces: the earlier output beside which this folder lies, until `finish` is called.
    """

    path: Path
    kind: OutputKind
    is_new: bool
    replaces: "OutputFolder | None" = None

    @property
    def notice(self) -> str:
        """What to tell the user if the run works beside its output, and otherwise nothing."""
        if not self.replaces:
            return ""
        output = self.replaces.path
        return f"This run works in {self.path}, and replaces {output} when it is complete."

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
            # A folder that the user made or works in, or that has a mark, must remain the same one.
            is_ours = (self.is_new or bool(earlier)) and not Path.cwd().is_relative_to(folder)
            replace_contents(folder, earlier, draft, may_swap=is_ours and not self.replaces)
        except OSError as error:
            raise cannot_write(self.path, error) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def save(self, write: Callable[[Path], object], *, interrupted: bool = False) -> Path:
        """Have `write` fill an empty folder, make that the output, and return where it went.

        An interrupted run goes beside an earlier output, if there is one. Ctrl-C and SIGTERM are
        ignored until the files are in place.
        """
        with uninterrupted(), ExitStack() as stack:
            target = self
            if interrupted and self.kind.find(self.path):
                claim = claim_folder(_free_path_beside(self.path), self.kind, force=False)
                target = stack.enter_context(claim)
            with target.replace() as draft:
                write(draft)
            return target.path

    def finish(self) -> None:
        """If the run has worked beside an earlier output, let its files take that one's place."""
        if not (self.replaces and (files := self.kind.find(self.path))):
            return
        with uninterrupted():
            with self.replaces.replace() as draft:
                for file in files:
                    _link(file, draft / file.relative_to(self.path))
            self.save(lambda empty: None)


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
    _check_inputs_survive(path, inputs)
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
            _check_inputs_survive(file, inputs)
        for folder in {path, *(file.parent for file in earlier)}:
            remove_drafts(folder)
        # A run that was killed while it swapped the folder has left a whole draft next to it.
        with suppress(OSError):
            remove_drafts(path.resolve().parent, of=path.resolve().name)
        # A folder that the user names as an output is one in its own right from then on.
        (path / _REPLACEMENT_MARK).unlink(missing_ok=True)
        yield OutputFolder(path, kind, is_new)


@contextmanager
def claim_workplace(
    path: str | Path, kind: OutputKind, *, force: bool, resume: bool, inputs: Inputs, anew: bool
) -> Iterator[OutputFolder]:
    """As `claim_folder`, for a long run that writes as it goes, and calls `finish` at its end.

    A run that is to replace an output gets a folder beside it. If it is stopped, its work stays
    there, and resuming the output goes on with it.

    anew: whether the run is to replace what the folder holds, instead of going on with it.
    """
    path, inputs = Path(path), list(inputs)
    with claim_folder(path, kind, force=force, inputs=inputs, resume=resume) as output:
        stopped = _stopped_replacement(path)
        if not (kind.find(path) and (anew or stopped)):
            yield output
            return
        beside = stopped or _free_path_beside(path)
        try:
            with claim_folder(beside, kind, force=force, inputs=inputs, resume=True) as folder:
                (beside / _REPLACEMENT_MARK).touch()
                try:
                    yield replace(folder, replaces=output)
                finally:
                    if not kind.find(beside):
                        (beside / _REPLACEMENT_MARK).unlink()
        finally:
            with suppress(OSError):  # This succeeds only if nothing is left there.
                beside.rmdir()


def check_file_output(path: Path, *, force: bool, inputs: Inputs = ()) -> None:
    """Check that a command may write a file: it is no input, and is new unless `force` is set."""
    if path.is_dir():
        raise CtxembError(f"{path} is a folder. Name a file to write.")
    _check_inputs_survive(path, inputs)
    if path.exists() and not force:
        raise CtxembError(f"{path} exists already. Choose another output, or pass --force.")


def pipeline_kind(command: str, *extra_files: str) -> OutputKind:
    """The kind of output of a command that writes a spaCy pipeline with `save_pipeline`.

    extra_files: glob patterns for what the command writes beside the pipeline.
    """

    def find(folder: Path) -> list[Path]:
        if read_meta(folder).get(_WRITTEN_BY) != command:
            return []
        return sorted({*pipeline_files(folder), *files_matching(folder, *extra_files)})

    return OutputKind(command, find)


def save_pipeline(nlp: Any, folder: Path, kind: OutputKind) -> None:
    """Save a pipeline, and record in its meta which command may replace it.

    nlp: a `Language`. The networks use this module too, so it does not import spaCy.
    """
    nlp.meta[_WRITTEN_BY] = kind.command
    nlp.to_disk(folder)


def _check_inputs_survive(output: Path, inputs: Inputs) -> None:
    """Refuse an output that is an input, or that lies in a folder of inputs."""
    for path in filter(os.path.exists, (Path(given) for given in inputs if given)):
        # Of a pipeline's folder only its own files are read, so a report may go beside them.
        files = pipeline_files(path)
        if output.exists() and any(map(output.samefile, [path, *files])):
            raise CtxembError(f"Writing {output} would delete {path}. Choose another --output.")
        if not files and output.resolve().is_relative_to(path.resolve()):
            raise CtxembError(f"--output {output} lies inside the input {path}. Choose another.")


def _first_path_beside(folder: Path) -> Path:
    """It lies inside a container's volume, whose parent may be read-only or may not last."""
    if folder.name in ("", ".."):
        folder = folder.resolve()
    is_alone = folder.is_mount() or not os.access(folder.parent, os.W_OK)
    return (folder if is_alone else folder.parent) / f"{folder.name}-interrupted"


def _free_path_beside(folder: Path) -> Path:
    """`OUTPUT-interrupted`, with a number if that is taken."""
    path = first = _first_path_beside(folder)
    numbers = count(2)
    while path.exists():
        path = first.with_name(f"{first.name}-{next(numbers)}")
    return path


def _stopped_replacement(folder: Path) -> Path | None:
    """The folder beside this one in which a run that was to replace it has left its work."""
    first = _first_path_beside(folder)
    pattern = re.compile(rf"{re.escape(first.name)}(-\d+)?")
    beside = [path for path in first.parent.glob("*") if pattern.fullmatch(path.name)]
    return min((path for path in beside if (path / _REPLACEMENT_MARK).exists()), default=None)


def _link(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(file)
    except OSError:  # Not every file system has links.
        shutil.copy2(file, target)
