"""Finding out how a file counts its offsets, and turning them into Python's.

Python counts code points. Tools that run in a browser or on Java count UTF-16 units, in which most
emoji take two places. Where a file repeats each span's text, other habits can be proved too.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from ..entries import Entry, Mark
from ..options import ReadOptions

# Turns a text's marks from one way of counting into code points.
Unit = Callable[[str, Sequence[Mark]], list[Mark]]
_WIDE = re.compile("[\U00010000-\U0010ffff]")
_UTF16 = "in UTF-16 units"


def _by_widths(widths: Callable[[str], Iterable[int]]) -> Unit:
    """A way of counting in which each character takes the given number of places."""

    def measure(text: str, marks: Sequence[Mark]) -> list[Mark]:
        edges = list(accumulate(widths(text), initial=0))

        def index(offset: int) -> int:
            return offset if offset < 0 else bisect_left(edges, offset)

        return [mark._replace(start=index(mark.start), end=index(mark.end)) for mark in marks]

    return measure


def _shifted(start: int, end: int) -> Unit:
    return lambda _, marks: [m._replace(start=m.start + start, end=m.end + end) for m in marks]


_UNITS: dict[str, Unit] = {
    _UTF16: _by_widths(lambda text: (1 + (char > "\uffff") for char in text)),
    "in UTF-8 bytes": _by_widths(lambda text: (len(c.encode(errors="replace")) for c in text)),
    "without carriage returns": _by_widths(lambda text: (int(char != "\r") for char in text)),
    "with two places for a line end": _by_widths(lambda text: (1 + (c == "\n") for c in text)),
    "with the end included": _shifted(0, 1),
    "from 1": _shifted(-1, -1),
    "from 1, with the end included": _shifted(-1, 0),
}


def to_code_points(entries: Sequence[Entry], options: ReadOptions) -> None:
    """Rewrite the marks of one file's entries, where the file shows that it counts otherwise."""
    undecided: list[tuple[Entry, list[Mark]]] = []
    lead = 0  # By how much UTF-16 fits the file better than code points do.

    def apply(entry: Entry, unit: str, marks: list[Mark]) -> None:
        options.count(f"texts whose offsets were counted {unit}", marks != entry.marks)
        entry.marks = marks

    for entry in entries:
        text, marks = entry.text, entry.marks
        in_units = _UNITS[_UTF16](text, marks) if marks and _WIDE.search(text) else marks
        if entry.counts_utf16 is not None:
            apply(entry, _UTF16, in_units if entry.counts_utf16 else marks)
        elif quoted := sum(mark.quote is not None for mark in marks):
            if (best := _agreement(text, marks)) < 2 * quoted:
                readings = {name: unit(text, marks) for name, unit in _UNITS.items()}
                name = max(readings, key=lambda name: _agreement(text, readings[name]))
                if _agreement(text, readings[name]) > best:
                    apply(entry, name, readings[name])
            if in_units != marks and entry.marks in (in_units, marks):
                lead += 1 if entry.marks == in_units else -1
        elif in_units != marks:
            undecided.append((entry, in_units))
            lead += _fit(text, in_units) - _fit(text, marks)
    if lead > 0 or (lead == 0 and options.format == "doccano"):
        for entry, in_units in undecided:
            apply(entry, _UTF16, in_units)
    elif lead == 0 and undecided and _fit(undecided[0][0].text, undecided[0][0].marks):
        entry, in_units = undecided[0]
        first, second = next((a, b) for a, b in zip(entry.marks, in_units, strict=True) if a != b)
        if options.summary.format == "doccano":
            options.summary.format = "records"  # As it stands, and not in doccano's units.
        options.doubt(
            entry.origin,
            f"a span could be {entry.text[first.start : first.end]!r:.60}, or counted in UTF-16 "
            f"units {entry.text[second.start : second.end]!r:.60}. For the second, give the "
            'records the field "offsets": "utf-16".',
        )


def matches_quote(text: str, mark: Mark) -> bool:
    """Whether a mark's text is the one that the file gives, apart from case and punctuation."""
    return mark.quote is None or _letters(text[mark.start : mark.end]) == _letters(mark.quote)


def _letters(text: str) -> str:
    # Label Studio writes a line break in a span's text as a backslash and an n.
    return "".join(filter(str.isalnum, text.replace("\\n", ""))).casefold()


def _agreement(text: str, marks: Sequence[Mark]) -> int:
    """Two points for each quote that is met exactly, and one for each that nearly is."""
    points = 0
    for mark in marks:
        if mark.quote is not None and 0 <= mark.start <= mark.end <= len(text):
            is_exact = text[mark.start : mark.end].strip() == mark.quote.strip()
            points += 2 if is_exact else matches_quote(text, mark)
    return points


def _fit(text: str, marks: Sequence[Mark]) -> int:
    """A point for each end of a span that is also the end of a word."""

    def splits_word(place: int) -> bool:
        return 0 < place < len(text) and text[place - 1 : place + 1].isalnum()

    return sum(
        1
        + (not text[start].isspace() and not splits_word(start))
        + (not text[end - 1].isspace() and not splits_word(end))
        for start, end, *_ in marks
        if 0 <= start < end <= len(text)
    )
