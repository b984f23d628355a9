"""Records of a text with its spans or classes, under the names that most tools give them.

This covers spaCy 2's `(text, {"entities": [...]})`, `Doc.to_json()`, and what people write
themselves. The formats of Prodigy and doccano build on it.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from ...errors import CtxembError
from ...io.tables import plain_name
from ..classes import cats_of_values
from ..entries import Entry, Mark, is_span, parse_marks, whole_number
from ..sources.field_names import (
    LABEL_NAMES,
    TEXT_NAMES,
    TOKEN_NAMES,
    first_named,
    is_rival,
    listing,
)
from ..sources.records import Record, decoded, is_list_of
from ..sources.source import Source

_SPAN_FIELDS = (
    *("spans", "entities", "ents", "label", "labels"),
    *("annotations", "annotation", "slots"),
)
_SURE_CLASS_FIELDS = ("accept", "cats", "labels", "label")
_CLASS_FIELDS = (*_SURE_CLASS_FIELDS, "categories", "category", "class", "intent")
_USUAL_TEXT_FIELDS = ("text", "data", "sentence")
_OFFSET_UNITS = {"utf-16": True, "code-points": False}


def recognises(source: Source) -> bool:
    """Whether records hold spans, or a text and its classes. Other records are read as a table."""
    names, options, wanted = source.names, source.options, source.wanted
    if wanted.has_classes:
        has_text = options.text_column or any(name in names for name in _USUAL_TEXT_FIELDS)
        has_label = options.column or any(name in names for name in _CLASS_FIELDS)
        if wanted.has_spans and span_fields(source):
            return True
        return source.container == "records" and bool(has_text and has_label)
    if span_fields(source):
        return True
    # Records with a word in each are the rows of a column file.
    are_words = first_named(names, TOKEN_NAMES) or options.text_column or options.sentence_column
    return source.container == "records" and not are_words


def read(source: Source) -> Iterator[Entry]:
    """An entry for each record."""
    return (entry for _, entry in read_entries(source, source.records()))


def read_entries(source: Source, records: Iterable[Record]) -> Iterator[tuple[Record, Entry]]:
    """Each of the records with its entry, for a format to add what is its own."""
    wanted = source.wanted
    if "paragraphs" in source.names:
        advice = f"python -m spacy convert {source.name} ."
        raise CtxembError(f"{source.name} is spaCy 2's training format. First run: {advice}")
    texts, given = _text_fields(source), source.given_labels
    kept, classes, spans = list(records), [], []
    if wanted.has_classes:
        classes = [given] if given else _class_fields(source, kept)
    if wanted.has_spans:
        spans = [given] if given and not wanted.has_classes else _span_candidates(source, classes)
    values = [(record.origin, record.first_of(*classes)) for record in kept]
    if source.container != "records":  # In a table, a list or an object is spelled out in a cell.
        values = [(origin, decoded(value)) for origin, value in values]
    for record, (_, value), cats in zip(kept, values, cats_of_values(values), strict=True):
        entry = Entry(record.origin, _text(record, texts), _marks(source, record, spans), cats)
        if spans:
            entry.words, entry.spaces = _tokens(record, entry.text)
            entry.counts_utf16 = counts_utf16(record, entry)
        if not wanted.has_classes:  # Records with ids come from a tool that exports all.
            entry.may_be_unlabelled = record.fields.keys() & {"id", "answer", "intent"} == {"id"}
        else:
            entry.may_be_unlabelled = value == []
            has_list = any(isinstance(decoded(record.get(n)), list | tuple) for n in spans)
            entry.is_complete = has_list or bool(entry.marks) or not wanted.has_spans
        for name in ("relations",) if spans else ("relations", "spans", "entities"):
            if isinstance(unused := record.get(name), list):
                source.options.left_out(name, len(unused))
        yield record, entry
    used = [listing(n for n in names if n in source.names) for names in (texts, classes + spans)]
    source.reading = f"texts from {used[0]}, labels from {used[1] or 'no field'}"


def _span_candidates(source: Source, taken: Sequence[str]) -> list[str]:
    """The fields of a usual name, and those of another that could hold the spans instead."""
    found = [name for name in span_fields(source) if "pred" not in name]
    if not set(found).isdisjoint(_SPAN_FIELDS):
        found = [name for name in found if re.search("gold|true|correct|final", name)]
    return [name for name in dict.fromkeys([*_SPAN_FIELDS, *found]) if name not in taken]


def span_fields(source: Source) -> list[str]:
    """The fields in which the first records have spans."""
    found = (
        name
        for record in source.sample
        for name, value in record.fields.items()
        if name not in ("tokens", "sents") and any(map(is_span, _spans_in(decoded(value))[:1]))
    )
    return list(dict.fromkeys(found))


def _class_fields(source: Source, records: Sequence[Record]) -> list[str]:
    """The fields that hold the classes. Two of them in one record are two readings."""
    if source.wanted.has_slots and "intent" in source.names:
        return ["intent"]
    used, spans = [], span_fields(source)
    for record in records:
        filled = [n for n in _CLASS_FIELDS if record.get(n) is not None and n not in spans]
        used += filled[:1]
        if filled and filled[0] not in _SURE_CLASS_FIELDS:
            rivals = [name for name in LABEL_NAMES if record.get(name) not in (None, "", [])]
            if len(rivals := [name for name in rivals if name not in spans]) > 1:
                raise _two_fields(record, *rivals[:2])
    fields = [name for name in _CLASS_FIELDS if name in used]
    cells = {name: [str(r.get(name) or "") for r in records] for name in source.names}
    for name, other in product(fields[:1], cells):
        if name in cells and is_rival(name, cells[name], plain_name(other), cells[other]):
            raise _two_fields(records[0], name, other)
    return fields


def _two_fields(record: Record, first: str, second: str) -> CtxembError:
    return record.error(
        f"the labels could be under {first} or under {second}. Choose one, as with "
        f"--column {second}."
    )


def _text_fields(source: Source) -> list[str]:
    if given := source.given_texts:
        return [given]
    other = source.named(TEXT_NAMES)
    return list(dict.fromkeys([*_USUAL_TEXT_FIELDS, other or "text"]))


def _text(record: Record, fields: list[str]) -> str:
    if not isinstance(text := record.first_of(*fields), str):
        if text is None and any(name in record.fields for name in fields):
            return ""
        raise record.error(
            f'the record has no string under "{fields[0]}". Its fields are '
            f"{listing(record.names)}. Name that of the text with --text-column."
        )
    return text


def _spans_in(value: Any) -> list[Any]:
    """The items of a list of spans, which may also be grouped, or stored column by column."""
    if isinstance(value, Mapping):
        lists = [each for each in value.values() if isinstance(each, list | tuple)]
        if is_span(value) and len(lists) == len(value):
            return [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=False)]
        return [value] if is_span(value) else [s for each in lists for s in each if is_span(s)]
    return list(value) if isinstance(value, list | tuple) else []


def _marks(source: Source, record: Record, fields: Iterable[str]) -> list[Mark]:
    given = {name: decoded(record.fields[name]) for name in fields if name in record.fields}
    for name, value in given.items():
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            raise record.error(f"the list under {name!r} is broken: {value[:60]!r}.")
    lists = {name: _spans_in(value) for name, value in given.items()}
    filled = {name: found for name, found in lists.items() if found and is_span(found[0])}
    # `Doc.to_json` has the entities, and beside them groups of spans.
    if "ents" in filled and isinstance(given.get("spans"), Mapping):
        filled.pop("ents" if source.wanted.may_overlap else "spans", None)
        filled = filled or {"ents": lists["ents"]}
    if len(filled) > 1:
        marks = [{m[:3] for s in v for m in parse_marks(s, record.origin)} for v in filled.values()]
        if any(other != marks[0] for other in marks):
            raise _two_fields(record, *list(filled)[:2])
    # Beside an empty list of spans, a list of something else holds the text's classes.
    broken = [] if [] in given.values() else next(filter(None, lists.values()), [])
    spans = next(iter(filled.values()), broken)
    kept = [s for s in spans if not isinstance(s, Mapping) or s.get("answer", "accept") == "accept"]
    source.options.count("spans that were rejected", len(spans) - len(kept))
    return [mark for span in kept for mark in parse_marks(span, record.origin)]


def _tokens(record: Record, text: str) -> tuple[list[str] | None, list[bool] | None]:
    """The tokens that the annotator saw, as Prodigy and `Doc.to_json` keep them."""
    tokens = record.get("tokens")
    if not is_list_of(tokens, Mapping):
        return None, None
    words = []
    for token in tokens:
        word, start, end = token.get("text"), token.get("start"), token.get("end")
        if word is None and isinstance(start, int) and isinstance(end, int):
            word = text[start:end]
        if not (word and isinstance(word, str)):
            return None, None
        words.append(sys.intern(word))
    return words, [bool(token.get("ws", True)) for token in tokens]


def counts_utf16(record: Record, entry: Entry) -> bool | None:
    """What the record says of its offsets, or what its tokens show if the spans begin with them."""
    if (declared := str(record.get("offsets")).lower()) in _OFFSET_UNITS:
        return _OFFSET_UNITS[declared]
    if entry.text.isascii() or not entry.words or any(mark.quote for mark in entry.marks):
        return None
    starts = [whole_number(token.get("start")) for token in record.fields["tokens"]]
    if not {mark.start for mark in entry.marks} <= set(starts):
        return None
    before = entry.text[: entry.text.rfind(entry.words[-1])]
    in_units = len(before) + sum(char > "\uffff" for char in before)
    return None if starts[-1] not in (len(before), in_units) else bool(starts[-1] != len(before))
