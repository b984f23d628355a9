"""Spans that are marked inside their text, as `[Oslo](city)` or as `[city : Oslo]`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from ..entries import Mark
from ..options import ReadOptions
from ..origin import Origin, check_label

# A stretch of a text, and its labels.
_Part = tuple[str, Sequence[str]]

# Rasa writes a label, perhaps with a value, or else an object, or a list of objects.
LINK = re.compile(r"\[([^][]+)\](?:\(([^][():]+)(?::[^()]*)?\)|(\{[^{}]*\}|\[\{[^][]*\}\s*\]))")
SLOT = re.compile(r"\[\s*([\w./-]+)\s+:\s*([^][]+)\]|\[([^\W\d][\w./-]*):\s+([^][]+)\]")
_HALF_LINK = re.compile(r"\][({]|\[[^][()]*\([^][()]*\)[^][]*(?:\[|$)")
_HALF_SLOT = re.compile(r"\[\s*[\w./-]+\s+:")
# Rasa keeps `[Oslo] (city)` and `[Oslo]` as text, though a span was meant.
_SLIP = re.compile(r"\[[^][]+\]")


def joined(parts: Iterable[_Part]) -> tuple[str, list[Mark]]:
    """The text that some parts make, and a mark for each label that a part has."""
    texts, marks, start = [], [], 0
    for text, labels in parts:
        texts.append(text)
        marks += [Mark(start, start + len(text), label) for label in labels if text.strip()]
        start += len(text)
    return "".join(texts), marks


def parse_links(marked: str, origin: Origin, options: ReadOptions) -> tuple[str, list[Mark]]:
    """The text and the spans of an example like `to [Oslo](city)`."""
    parts: list[_Part] = []
    place = 0
    for link in LINK.finditer(marked):
        labels = [link[2]] if link[2] else _entities(link[3], origin, options)
        parts += _between(marked[place : link.start()], origin, options)
        parts.append((link[1], [check_label(label, origin) for label in labels]))
        place = link.end()
    return joined(parts + _between(marked[place:], origin, options))


def _between(text: str, origin: Origin, options: ReadOptions) -> list[_Part]:
    if _HALF_LINK.search(text):
        options.doubt(origin, f"{text.strip()!r:.60} has half of a span, such as [Oslo](city).")
    elif not _SLIP.search(text):
        return [(text, [])]
    note = "brackets without a label, which count as missing annotation"
    options.report(note, origin, "A span is written as [Oslo](city), without a space.")
    return [(text, [""])]


def _entities(source: str, origin: Origin, options: ReadOptions) -> list[str]:
    try:
        found = json.loads(source)
    except ValueError:
        found = None
    found = found if isinstance(found, list) else [found]
    if not all(isinstance(each, Mapping) and isinstance(each.get("entity"), str) for each in found):
        raise origin.error(f'{source:.60} must be JSON like {{"entity": "city"}}.')
    with_roles = sum("role" in each or "group" in each for each in found)
    options.left_out("roles and groups of spans", with_roles)
    return [each["entity"] for each in found]


def parse_slots(marked: str, origin: Origin, options: ReadOptions) -> tuple[str, list[Mark]]:
    """The text and the spans of an example like `to [city : Oslo]`."""
    parts: list[_Part] = []
    place = 0
    for slot in SLOT.finditer(marked):
        label, text = filter(None, slot.groups())
        parts += [(marked[place : slot.start()], []), (text.strip(), [label])]
        place = slot.end()
    parts.append((marked[place:], []))
    if any(_HALF_SLOT.search(text) for text, _ in parts):
        raise origin.error("a slot is empty or never closed. It is written as [city : Oslo].")
    return joined(parts)
