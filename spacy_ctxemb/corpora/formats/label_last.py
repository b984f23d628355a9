"""A text in each line, with its label after the last space or mark, as in `so low;sad`."""

from collections.abc import Iterator

from ..entries import Entry
from ..sources.source import Source
from . import label_first
from .label_first import find_reading, is_glued


def recognises(source: Source) -> bool:
    """Whether the lines end with their labels. If they may also begin with them, this says so."""
    if source.container != "text":
        return False
    lines = [line for line in source.lines() if line.strip()]
    fitting = [found for is_last in (False, True) if (found := find_reading(lines, is_last))]
    # A mark that no space follows is not prose, so it settles the matter.
    fitting = [reading for reading in fitting if is_glued(lines, reading)] or fitting
    if len(fitting) < 2:
        return any(reading.is_last for reading in fitting)
    first, last = ({reading.split(line)[0] for line in lines} for reading in fitting)
    if len(last) > 3 * len(first):
        return False
    raise source.error(
        f"the labels could begin the lines ({_some(first)}) or end them "
        f"({_some(last)}). Pass --format label-first or --format label-last."
    )


def read(source: Source) -> Iterator[Entry]:
    """An entry for each line."""
    return label_first.read(source, is_last=True)


def _some(labels: set[str]) -> str:
    return ", ".join(f"{label:.30}" for label in sorted(labels)[:4])
