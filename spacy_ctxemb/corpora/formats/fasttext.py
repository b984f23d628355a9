"""fastText's lines, in which a word that begins with `__label__` is a label."""

import re
from collections.abc import Iterator

from ..entries import Entry
from ..sources.source import Source

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def recognises(source: Source) -> bool:
    """Whether the first line has a label, or most of the first lines do."""
    found = [bool(_LABEL.search(line)) for line in source.filled_head]
    return bool(found) and (found[0] or 2 * sum(found) > len(found))


def read(source: Source) -> Iterator[Entry]:
    """An entry for each line."""
    for origin, line in source.filled_lines():
        cats = dict.fromkeys(_LABEL.findall(line), 1.0)
        yield Entry(origin, _LABEL.sub("", line).strip(), cats=cats)
