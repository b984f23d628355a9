"""PubTator: a title and an abstract, followed by a row for each mention."""

import re
from collections.abc import Iterator

from ..entries import Entry, Mark
from ..origin import check_label
from ..sources.source import Source

_PASSAGE = re.compile(r"([^|\s]+)\|([a-z]+)\|(.*)")
_MENTION = re.compile(r"([^\t]+)\t(\d{1,9})\t(\d{1,9})\t([^\t]*)\t([^\t]*).*")


def recognises(source: Source) -> bool:
    """Whether the first line is a title, such as `7|t|Mira Holt`."""
    first = _PASSAGE.fullmatch(next(iter(source.filled_head), ""))
    return first is not None and first[2] == "t"


def read(source: Source) -> Iterator[Entry]:
    """An entry for each article. Its offsets count one space between title and abstract."""
    entry, article = None, ""
    for origin, line in source.filled_lines():
        if passage := _PASSAGE.fullmatch(line):
            if entry and passage[1] == article and passage[2] != "t":
                entry.text += f" {passage[3]}" if passage[3] else ""
                continue
            if entry:
                yield entry
            entry, article = Entry(origin, passage[3]), passage[1]
        elif entry is None or not line.startswith(f"{article}\t"):
            raise origin.error("a row must begin with the id of the article above it, and a tab.")
        elif mention := _MENTION.fullmatch(line):
            start, end, label = int(mention[2]), int(mention[3]), check_label(mention[5], origin)
            entry.marks.append(Mark(start, end, label, mention[4], origin.line))
        elif line.split("\t")[1].isdigit():
            raise origin.error("a mention needs a start, an end, its text and its type.")
        else:
            source.options.left_out("relations")
    if entry:
        yield entry
