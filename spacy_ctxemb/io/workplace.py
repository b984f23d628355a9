"""Where a long run writes as it goes, so that it harms no earlier output until it is complete.

A run that is to replace an output works beside it, in `OUTPUT-interrupted`. If it is stopped, its
work stays there, and resuming `OUTPUT` goes on with it. When it is complete, it moves into place.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .interrupts import uninterrupted
from .outputs import (
    REPLACEMENT_MARK,
    Inputs,
    OutputFolder,
    OutputKind,
    claim_folder,
    path_beside,
    paths_beside,
)


@dataclass(frozen=True)
class Workplace:
    """The folder that a run writes to, and the output that it is for. They may be the same."""

    folder: OutputFolder
    output: OutputFolder

    @property
    def path(self) -> Path:
        """Where the run writes."""
        return self.folder.path

    @property
    def is_beside(self) -> bool:
        """Whether an earlier output is waiting to be replaced."""
        return self.folder is not self.output

    def __str__(self) -> str:
        return (
            f"This run works in {self.path}, and replaces {self.output.path} when it is complete."
        )

    def finish(self) -> None:
        """Let what the run has written take the place of the earlier output."""
        if not (self.is_beside and (files := self.folder.kind.find(self.path))):
            return

        def link_files(draft: Path) -> None:
            for file in files:
                target = draft / file.relative_to(self.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                try:
                    target.hardlink_to(file)
                except OSError:  # Not every file system has links.
                    shutil.copy2(file, target)

        with uninterrupted():
            self.output.save(link_files)
            self.folder.save(lambda empty: None)


@contextmanager
def claim_workplace(
    path: str | Path, kind: OutputKind, *, force: bool, resume: bool, inputs: Inputs, anew: bool
) -> Iterator[Workplace]:
    """As `claim_folder`, for a run that writes as it goes.

    anew: whether the run is to replace what the folder holds, instead of going on with it.
    """
    path, inputs = Path(path), list(inputs)
    with claim_folder(path, kind, force=force, inputs=inputs, resume=resume) as output:
        stopped = [each for each in paths_beside(path) if (each / REPLACEMENT_MARK).exists()]
        if not (kind.find(path) and (anew or stopped)):
            yield Workplace(output, output)
            return
        beside = stopped[0] if stopped else path_beside(path)
        try:
            with claim_folder(beside, kind, force=force, inputs=inputs, resume=True) as folder:
                (beside / REPLACEMENT_MARK).touch()
                try:
                    yield Workplace(replace(folder, may_swap=False), output)
                finally:
                    if not kind.find(beside):
                        (beside / REPLACEMENT_MARK).unlink()
        finally:
            with suppress(OSError):  # This succeeds only if nothing is left there.
                beside.rmdir()
