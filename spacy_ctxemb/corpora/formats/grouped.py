"""JSON that lists the texts of each class, as simple chatbots keep it in `intents.json`.

A class is a record like `{"tag": "price", "patterns": [...]}`, or a key like `"price": [...]`.
"""

from collections.abc import Iterator
from typing import Any

from ..entries import Entry, parse_cats
from ..sources.field_names import LABEL_NAMES, TEXT_NAMES, first_named, listing
from ..sources.records import Record, is_list_of
from ..sources.source import Source

_LIST_NAMES = (
    *("patterns", "examples", "utterances", "phrases", "samples", "questions"),
    *("text", "texts"),
)


def recognises(source: Source) -> bool:
    """Whether a field holds a list of texts beside a label, or all the fields hold such lists."""
    if source.container != "records":
        return False
    return bool(_texts_field(source) and _label_field(source)) or _is_by_key(source)


def read(source: Source) -> Iterator[Entry]:
    """An entry for each text. What the bot would answer is no example."""
    texts, label = _texts_field(source), _label_field(source)
    if not (texts and label):
        source.reading = "labels from the keys"
        for record in source.records():
            for name, found in zip(record.names, record.fields.values(), strict=False):
                yield from _entries(record, name, found)
        return
    source.reading = f"texts from {texts}, labels from {label}"
    for record in source.records():
        if isinstance(responses := record.get("responses"), list):
            source.options.left_out("responses", len(responses))
        yield from _entries(record, record.get(label), record.get(texts) or [])


def _entries(record: Record, label: Any, texts: Any) -> list[Entry]:
    if not is_list_of(texts, str):
        raise record.error(
            f"a class needs a list of texts, not {texts!r:.60}. The record's fields are "
            f"{listing(record.names)}."
        )
    cats = parse_cats(label, record.origin)
    return [Entry(record.origin, text, cats=cats) for text in texts]


def _texts_field(source: Source) -> str | None:
    lists = {n for r in source.sample for n, v in r.fields.items() if v and is_list_of(v, str)}
    if (given := source.given_texts) is not None:
        return given if given in lists else None
    # Beside a text of its own, a record's list holds something else, such as its sentences.
    has_text = any(isinstance(value, str) for value in source.sampled(source.named(TEXT_NAMES)))
    return None if has_text else first_named(lists, _LIST_NAMES)


def _label_field(source: Source) -> str | None:
    return source.given_labels or source.named((*LABEL_NAMES, "name"))


def _is_by_key(source: Source) -> bool:
    if len(source.sample) != 1 or {"train", "test"} & set(source.names):
        return False
    values = source.sample[0].fields.values()
    return len(values) > 1 and all(is_list_of(value, str) for value in values)
