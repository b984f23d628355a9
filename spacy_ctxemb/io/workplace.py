"""The former place of `claim_workplace`, until pretraining imports it from `outputs`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import outputs


class Workplace:
    """An `OutputFolder` under its former names."""

    def __init__(self, folder: outputs.OutputFolder) -> None:
        self.folder, self.path, self.finish = folder, folder.path, folder.finish
        self.is_beside = bool(folder.replaces)

    def __str__(self) -> str:
        return self.folder.notice


@contextmanager
def claim_workplace(path: str | Path, kind: outputs.OutputKind, **rest: Any) -> Iterator[Workplace]:
    """As `outputs.claim_workplace`."""
    with outputs.claim_workplace(path, kind, **rest) as folder:
        yield Workplace(folder)
