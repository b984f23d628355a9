"""What every reader of labelled files is told, and what it reports back."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import warn
from ..io.files import DEFAULT_ENCODING
from ..tasks import get_task

SPANCAT_KEY = "sc"


@dataclass(frozen=True)
class ReadOptions:
    """column: that of the labels, counted from 1. By default, the last that fits the task.
    multilabel: whether a text may have any number of labels. None lets the file decide.
    split_documents: a Doc for each sentence, whatever the file marks.
    ignored: files of a folder that are not data.
    counts: what the readers have mended or left out, by its description.
    """

    task: str
    column: int | None = None
    encoding: str = DEFAULT_ENCODING
    multilabel: bool | None = None
    split_documents: bool = False
    ignored: Sequence[Path] = ()
    counts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        get_task(self.task)


def warn_of_like_labels(path: Path, labels: Iterable[str]) -> None:
    """`Pos` and `pos.` may be meant apart, but more often one is a slip."""
    spellings: dict[str, str] = {}
    for label in sorted(set(labels)):
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".") or label
        if (other := spellings.setdefault(key, label)) != label:
            warn(f"{path}: {other!r} and {label!r} are two labels. Mend one if it is a slip.")
