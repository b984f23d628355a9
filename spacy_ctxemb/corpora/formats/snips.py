"""Snips' JSON, in which an utterance is a list of pieces of text, and some pieces are slots.

Its benchmark lists the utterances under each intent's name. A dataset has those under "intents".
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..entries import Entry, parse_cats
from ..origin import Origin, check_label
from ..sources.json_files import read_objects
from ..sources.source import Source
from ..spans.inline_markup import joined

_SIGNS = re.compile(
    r':\s*\[\s*\{\s*"data"\s*:\s*\[\s*\{\s*"(text|entity|slot_name)"'
    r'|"automatically_extensible"\s*:'
)


def recognises(source: Source) -> bool:
    """Whether the file begins with such utterances, or with a dataset's entities."""
    return _SIGNS.search(source.json_opening) is not None


def read(source: Source) -> Iterator[Entry]:
    """An entry for each utterance. A slot is called by its own name, or else by its entity."""
    document, origin_of = read_objects(source.path, source.options.encoding)
    if not isinstance(document, Mapping):
        raise origin_of(document).error("Snips' format is an object with a key for each intent.")
    is_dataset = isinstance(document.get("intents"), Mapping)
    if is_dataset and isinstance(entities := document.get("entities"), Mapping):
        source.options.left_out("lists of an entity's values", len(entities))
    intents = document["intents"] if is_dataset else document
    for name, value in intents.items():
        utterances = value.get("utterances") if isinstance(value, Mapping) else value
        if not isinstance(utterances, list):
            raise origin_of(intents).error(f"the intent {name!r:.40} needs a list of utterances.")
        for utterance in utterances:
            origin = origin_of(utterance if isinstance(utterance, Mapping) else intents)
            pieces = utterance.get("data") if isinstance(utterance, Mapping) else None
            if not isinstance(pieces, list):
                raise origin.error(f'an utterance of {name!r:.40} needs a list under "data".')
            text, marks = joined(_piece(piece, origin) for piece in pieces)
            yield Entry(origin, text, marks, parse_cats(name, origin), counts_utf16=False)


def _piece(piece: Any, origin: Origin) -> tuple[str, list[str]]:
    if not isinstance(piece, Mapping) or not isinstance(piece.get("text"), str):
        raise origin.error(f'each piece of an utterance needs a "text", which {piece!r:.60} lacks.')
    label = piece.get("slot_name") or piece.get("entity")
    return piece["text"], [check_label(str(label), origin)] if label else []
