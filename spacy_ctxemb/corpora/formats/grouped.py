"""JSON that lists the texts of each class, as simple chatbots keep it in `intents.json`.

A class is a record like `{"tag": "price", "patterns": [...]}`, or a key like `"price": [...]`.
"""

from collections.abc import Iterator
from typing import Any

from spacy.language import Language

from ..entries import Entry, parse_cats
from ..records import LABEL_NAMES, TEXT_NAMES, Record, first_named, listing
from ..source import Source

_LIST_NAMES = (
    "patterns",
    "examples",
    "utterances",
    "phrases",
    "samples",
    "questions",
    "text",
    "texts",
)


def recognises(source: Source) -> bool:
    """Whether a field holds a list of texts beside a label, or all the fields hold such lists."""
    if source.container != "records":
        return False
    return bool(_texts_field(source) and _label_field(source)) or _is_by_key(source)


def read(source: Source, nlp: Language) -> Iterator[Entry]:
    """An entry for each text. What the bot would answer is no example."""
    texts, label = _texts_field(source), _label_field(source)
    is_by_key = not (texts and label)
    source.reading = (
        "labels from the keys" if is_by_key else f"texts from {texts}, labels from {label}"
    )
    for record in source.records():
        groups: list[tuple[Any, Any]] = list(
            zip(record.names, record.fields.values(), strict=False)
        )
        if texts and label:
            groups = [(record.fields.get(label), record.fields.get(texts) or [])]
            if isinstance(responses := record.fields.get("responses"), list):
                source.options.count("responses, which were left out", len(responses))
        for name, found in groups:
            if not _are_texts(found):
                raise record.origin.error(
                    f"a class needs a list of texts, not {found!r:.60}. The record's fields are "
                    f"{listing(record.names)}."
                )
            cats = parse_cats(name, record.origin)
            yield from (Entry(record.origin, text, cats=cats) for text in found)


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _texts_field(source: Source) -> str | None:
    given = source.field("--text-column", source.options.text_column)
    # Beside a text of its own, a record's list holds something else, such as its sentences.
    own = first_named(source.names, TEXT_NAMES)
    if not given and any(isinstance(r.fields.get(own or ""), str) for r in source.sample):
        return None
    lists = {
        n for r in source.sample for n, value in r.fields.items() if value and _are_texts(value)
    }
    return first_named(lists, _LIST_NAMES) if given is None else given if given in lists else None


def _label_field(source: Source) -> str | None:
    given = source.field("--column", source.options.column)
    return given or first_named(source.names, (*LABEL_NAMES, "name"))


def _is_by_key(source: Source) -> bool:
    def lists_classes(record: Record) -> bool:
        return len(record.fields) > 1 and all(map(_are_texts, record.fields.values()))

    is_split = not {"train", "test"}.isdisjoint(source.names)
    return len(source.sample) == 1 and lists_classes(source.sample[0]) and not is_split
