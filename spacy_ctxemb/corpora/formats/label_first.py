"""A text in each line, with its label before a space or a mark such as `;`.

Nothing in such a file says which word is the label, so each reading is tried on all of its lines.
`label_last.py` shares this code.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...io.tables import QUOTED
from ..classes import cats_of_cells, check_first_row
from ..entries import Entry
from ..sources.source import Source

_MARKS = ";,|@"
# A label has up to three words, and does not end as a sentence does.
_LABEL = re.compile(r"(\S+ +){0,2}\S*[\w)\]+#]")
# Fewer lines than this are too few to show whether a word recurs as a label would.
_FEW_LINES = 20


class _Reading(NamedTuple):
    """mark: between the label and the text. A space stands for any white space."""

    is_last: bool
    mark: str

    def split(self, line: str) -> tuple[str, str]:
        """The label and the text. The text is empty if the line has no mark."""
        mark = None if self.mark == " " else self.mark
        line = line.strip()
        if self.is_last and mark and line.count(mark) > 1:
            line = line.removesuffix(mark)  # Some writers end every cell with the mark.
        parts = line.rsplit(mark, 1)[::-1] if self.is_last else line.split(mark, 1)
        label, text = [*parts, ""][:2]
        if mark == "|":  # A bar may be written as |||.
            text = text.rstrip("|") if self.is_last else text.lstrip("|")
        if mark:
            label, text = map(_unquoted, (label.strip(), text.strip()))
        return label, text


def recognises(source: Source) -> bool:
    """Any text file may be one, so this format is tried last."""
    return source.container == "text"


def find_reading(lines: Sequence[str], is_last: bool) -> _Reading | None:
    """Of the readings that give nearly every line a short label, the one with the fewest labels."""
    found = {}
    for mark in f"{_MARKS} ":
        if sum(mark in line.strip() for line in lines) < 0.9 * len(lines):
            continue
        reading = _Reading(is_last, mark)
        labels = [label for label, text in map(reading.split, lines) if text]
        distinct = set(labels) - {""}
        recur = 2 * len(distinct) <= len(labels) and len(distinct) >= (2 if is_last else 1)
        are_few = len(lines) < _FEW_LINES and is_glued(lines, reading)
        # One slip, such as "sad.", must not turn the file over to another reading.
        are_short = sum(bool(_LABEL.fullmatch(label)) for label in labels) >= 0.8 * len(labels)
        if labels and are_short and (recur or are_few):
            found[reading] = len(distinct), not is_glued(lines, reading)
    return min(found, key=found.__getitem__, default=None)


def is_glued(lines: Sequence[str], reading: _Reading) -> bool:
    """Whether one word is joined to each text by the mark alone, as in `so low;sad`."""
    mark = re.escape(reading.mark)
    pattern = rf"{mark}[^\s{mark}]+{mark}?$" if reading.is_last else rf"^[^\s{mark}]+{mark}\S"
    found = sum(bool(re.search(pattern, line.strip())) for line in lines)
    return reading.mark != " " and found >= 0.9 * len(lines)


def read(source: Source, is_last: bool = False) -> Iterator[Entry]:
    """An entry for each line."""
    lines = list(source.filled_lines())
    reading = find_reading([line for _, line in lines], is_last) or _Reading(is_last, " ")
    where = "after the last" if is_last else "before the first"
    source.reading = f"the label {where} {'space' if reading.mark == ' ' else reading.mark}"
    # A label such as `HUM:ind` has parts, of which `--column` takes one.
    part, texts, labels = source.options.column, [], []
    for origin, line in lines:
        label, text = reading.split(line)
        if not text and reading.mark == " ":
            raise origin.error("one word, where a label and a text are needed.")
        if not text and reading.mark not in line:
            raise origin.error(f"no {reading.mark} stands between the text and its label.")
        if part is not None and not (isinstance(part, int) and 1 <= part <= label.count(":") + 1):
            raise origin.error(f"the label {label!r:.80} has no part {part}. Check --column.")
        texts.append(text)
        labels.append((origin, label.split(":")[part - 1] if isinstance(part, int) else label))
    distinct = {label for _, label in labels}
    if len(lines) >= _FEW_LINES and len(distinct) > len(lines) / 2 and not source.options.format:
        raise source.error(
            "most lines begin with a word of their own, so that is no label. Each "
            "line must be `label text`, or the file a table whose header names text and label. "
            "If they are labels after all, pass --format label-first."
        )
    if distinct and all(":" in label for label in distinct):
        source.reading += ", whole (--column 1 would take its first part)"
    if labels:
        check_first_row([label for _, label in labels], labels[0][0], source.options)
    found = cats_of_cells(labels, source.options.multilabel)
    for (origin, _), text, cats in zip(labels, texts, found, strict=True):
        yield Entry(origin, text, cats=cats)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell
