"""What every reader of labelled data is told, and where it reports back."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import warn
from ..io.files import DEFAULT_ENCODING
from ..tasks import Annotation, get_task
from .summary import SPANCAT_KEY, Summary

__all__ = ["SPANCAT_KEY", "Column", "ReadOptions", "warn_of_like_labels"]

# A column is given by its name, or by its number from 1 as the user sees the file.
Column = int | str | None


@dataclass(frozen=True)
class ReadOptions:
    """How to read labelled data. Whatever is None is worked out from the data.

    column: the column or field of the labels.
    multilabel: whether a text may have any number of labels.
    split_documents: make a Doc of each sentence, whatever documents the data marks.
    ignored: files of a folder that are not data.
    counts: the readers count here what they mend or leave out. It is the summary's `notes`.
    format: the name of a row of `formats.FORMATS`.
    text_column: the column or field of the texts or tokens.
    sentence_column: the column whose value changes where a sentence begins.
    summary: the readers fill this in, so use new options for each reading.
    """

    task: str
    column: Column = None
    encoding: str = DEFAULT_ENCODING
    multilabel: bool | None = None
    split_documents: bool = False
    ignored: Sequence[Path] = ()
    counts: Counter[str] = field(default_factory=Counter)
    format: str | None = None
    text_column: Column = None
    sentence_column: Column = None
    summary: Summary = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        get_task(self.task)
        object.__setattr__(self, "summary", Summary(notes=self.counts))
        # The command line gives a number as a string.
        for name in ("column", "text_column", "sentence_column"):
            if isinstance(value := getattr(self, name), str) and value.isdecimal():
                object.__setattr__(self, name, int(value))

    @property
    def annotation(self) -> Annotation:
        """What the task needs the data to hold."""
        return get_task(self.task).annotation

    @property
    def column_names(self) -> list[str]:
        """The columns that were given by name, which the file's header must therefore hold."""
        columns = self.column, self.text_column, self.sentence_column
        return [column for column in columns if isinstance(column, str)]

    def with_columns(self, **columns: Column) -> "ReadOptions":
        """A copy that reads other columns, and reports to the same summary."""
        other = copy(self)
        vars(other).update(columns)
        return other

    def count(self, note: str, number: int = 1) -> None:
        """Note in the summary that something was mended or left out, unless `number` is 0."""
        if number:
            self.counts[note] += number


def warn_of_like_labels(path: str | Path, labels: Iterable[str]) -> None:
    """Warn of labels such as `Pos` and `pos.`, since one of them is usually a slip."""
    spellings: dict[str, str] = {}
    for label in sorted(set(labels)):
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".") or label
        if (other := spellings.setdefault(key, label)) != label:
            warn(f"{path}: {other!r} and {label!r} are two labels. Mend one if it is a slip.")
