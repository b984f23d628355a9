"""What every reader of labelled data is told, and where it reports back."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING
from .annotations import Annotation, get_annotation
from .origin import Origin
from .summary import Summary

# A column is given by its name, or by its number from 1 as the user sees the file.
Column = int | str | None


def split_columns(columns: Column) -> list[int | str]:
    """The columns of an option, which may list several with commas between them."""
    parts = [part.strip() for part in str(columns).split(",")] if columns is not None else []
    return [int(part) if part.isdecimal() else part for part in parts]


@dataclass(frozen=True)
class ReadOptions:
    """How to read labelled data. Whatever is None is worked out from the data.

    task: the name of what to read, among `annotations.ANNOTATIONS`.
    column: the column or field of the labels.
    multilabel: whether a text may have any number of labels.
    split_documents: make a Doc of each sentence, whatever documents the data marks.
    ignored: files of a folder that are not data.
    counts: the readers count here what they mend or leave out. It is the summary's `notes`.
    format: the name of a row of `formats.FORMATS`.
    text_column: the column or field of the texts or tokens.
    sentence_column: the column whose value changes where a sentence begins.
    word_list: the readers add here each name that the data lists, with its label.
    passages: for a config's corpus, cut long Docs into runs of a few sentences.
    summary: the readers fill this in, so use `anew` for each further reading.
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
    word_list: list[tuple[str, str]] = field(default_factory=list)
    passages: bool = False
    summary: Summary = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.wanted.has_slots:
            if self.multilabel:
                raise CtxembError("A text has one intent. For several labels, use --task textcat.")
            object.__setattr__(self, "multilabel", False)
        object.__setattr__(self, "summary", Summary(notes=self.counts))
        # The command line gives a number as a string.
        for name in ("column", "text_column", "sentence_column"):
            if isinstance(value := getattr(self, name), str) and value.isdecimal():
                object.__setattr__(self, name, int(value))

    @property
    def wanted(self) -> Annotation:
        """What the task needs the data to hold."""
        return get_annotation(self.task)

    @property
    def column_names(self) -> list[str]:
        """The columns that were given by name, which the file's header must therefore hold."""
        columns = self.column, self.text_column, self.sentence_column
        return [name for each in columns for name in split_columns(each) if isinstance(name, str)]

    def anew(self, **settings: Any) -> "ReadOptions":
        """A copy for another reading, which has a summary and a word list of its own."""
        return replace(self, counts=Counter(), word_list=[], **settings)

    def but(self, **settings: Column) -> "ReadOptions":
        """A copy with other settings, which reports to the same summary."""
        other = copy(self)
        vars(other).update(settings)
        return other

    def count(self, note: str, number: int = 1) -> None:
        """Note in the summary that something was mended or left out, unless `number` is 0."""
        if number:
            self.counts[note] += number

    def left_out(self, what: str, number: int = 1) -> None:
        """Note in the summary that so many things, named in the plural, were not read."""
        if number:
            self.counts[f"{what}, which were left out"] += number

    def report(self, note: str, place: Origin | str, advice: str) -> None:
        """Count a fault in the data. The count is also a warning, as not all show the summary."""
        self.count(note)
        self.summary.faults.setdefault((note, advice), []).append(str(place))

    def doubt(self, place: Origin | str, cause: str) -> None:
        """Stop where another reading fits too, unless `--format` says to take the data as it is."""
        if not self.format:
            raise CtxembError(
                f"{place}: {cause} To read it as it stands, pass --format {self.summary.format}."
            )
        self.summary.doubts.append(f"{place}: {cause}")
