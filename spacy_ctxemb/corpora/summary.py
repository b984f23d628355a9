"""The account of how data was read, which `convert` and training print."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from spacy.tokens import Doc

from ..io.terminal import printable
from ..text.sentences import split_sentences
from .annotations import Annotation
from .origin import Origin

_MOST_LABELS, _MOST_READINGS, _LONGEST_TEXT = 50, 5, 100


@dataclass
class Summary:
    """What was read, and how. It is complete once the last Doc has been read.

    notes: what was mended or left out, by its description.
    files: the number of documents in each file that `convert` wrote.
    readings: for each way of reading, such as "columns: tokens from column 1", the files so read.
    first: the first record that has a label.
    format, has_declared_labels: the name of the format that is being read, and what its row says.
    slots: those of the labels that are on spans of a text that also has a class.
    faults: for each note on a fault and its advice, the places that have it.
    doubts: what would have stopped the reading, had the format not been named.
    """

    documents: int = 0
    sentences: int = 0
    tokens: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    files: dict[Path, int] = field(default_factory=dict)
    readings: dict[str, list[str]] = field(default_factory=dict)
    first: str = ""
    slots: Counter[str] = field(default_factory=Counter)
    format: str = ""
    has_declared_labels: bool = False
    faults: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def add(self, doc: Doc, origin: Origin, wanted: Annotation) -> int:
        """Count one Doc, and return the number of tokens in its longest sentence."""
        labelled = wanted.labelled_parts(doc)
        if not self.documents or (labelled and not self.labels):
            shown = [f"{text} ({label})" if text else label for text, label in labelled[:5]]
            if len(text := doc.text) > _LONGEST_TEXT:
                text = f"{text[:_LONGEST_TEXT]}..."
            self.first = f'{origin}: "{text}" has {", ".join(shown)[:200] or "no label"}'
        self.documents += 1
        marks = doc.to_array("SENT_START").tolist()
        starts = split_sentences(doc) if 0 in marks else [i for i, m in enumerate(marks) if m == 1]
        self.sentences += len(starts)
        self.tokens += len(doc)
        for text, label in labelled:
            self.labels[label] += 1
            if text and wanted.has_slots:
                self.slots[label] += 1
        return max((end - start for start, end in pairwise([0, *starts, len(doc)])), default=0)

    def __str__(self) -> str:
        lines = [
            f"{self.documents:,} documents, {self.sentences:,} sentences, {self.tokens:,} tokens"
        ]
        for reading, paths in list(self.readings.items())[:_MOST_READINGS]:
            others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
            lines.append(f"Read {paths[0]}{others} as {reading}.")
        if len(self.readings) > _MOST_READINGS:
            lines.append(f"Read other files in {len(self.readings) - _MOST_READINGS} more ways.")
        if self.first:
            lines.append(f"For example, {self.first}.")
        for labels, kind in ((self.labels - self.slots, ""), (self.slots, " (slot)")):
            lines += [f"{n:>9,}  {label}{kind}" for label, n in labels.most_common(_MOST_LABELS)]
            if len(labels) > _MOST_LABELS:
                lines.append(f"and {len(labels) - _MOST_LABELS:,} rarer labels")
        lines += [f"{n:,} {note}" for note, n in self.notes.items()]
        lines += [f"Read as it stands: {doubt}" for doubt in self.doubts[:_MOST_READINGS]]
        if len(self.files) > 1:
            lines += [f"{n:,} documents in {path}" for path, n in self.files.items()]
        return "\n".join(map(printable, lines))
