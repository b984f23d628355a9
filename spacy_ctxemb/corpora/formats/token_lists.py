"""A record for each sentence, with a list of its tokens and a list of their tags.

The Hugging Face Hub keeps its tagged corpora in this way, often with numbers for the tags.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...io.tables import plain_name
from ...text.tags import MISSING, OUTSIDE, split_tag
from ..annotations import ENTITIES
from ..entries import Entry, Located, parse_cats
from ..origin import check_text
from ..sources.field_names import (
    LABEL_NAMES,
    SPECIFIC_TAG_NAMES,
    TAG_NAMES,
    TEXT_NAMES,
    TOKEN_NAMES,
    first_named,
    listing,
)
from ..sources.records import Record, decoded, is_list_of
from ..sources.source import Source
from ..spans.tags import TaggedWords, sentence_docs, sentence_entries
from . import records

_PLAIN = str | int | float | None


def recognises(source: Source) -> bool:
    """Whether a field holds lists of tokens, and another as many tags."""
    options = source.options
    if not options.wanted.has_spans and source.named(TEXT_NAMES):
        return False
    if options.wanted.has_classes and not (source.names and _class_field(source)):
        return False
    if not options.wanted.is_token_tags and options.column is None and records.span_fields(source):
        names = {*TAG_NAMES, *_own_names(source)}
        if "text" in source.names or names.isdisjoint(map(plain_name, source.names)):
            return False
    return bool((tokens := _token_field(source)) and _tag_fields(source, tokens))


def read(source: Source) -> Iterator[Entry | Located]:
    """A Doc for each record."""
    options, token_field = source.options, _token_field(source)
    if token_field is None:
        raise source.error("name the field of the tokens with --text-column.")
    given = None if options.wanted.has_classes else source.given_labels
    tag_field = given or _choose_tags(source, token_field)
    is_pos = options.wanted.is_token_tags
    class_field = _class_field(source) if options.wanted.has_classes else None
    sentences, classes = [], []
    for record in source.records():
        words, tags = _sentence(record, token_field, tag_field, "_" if is_pos else MISSING)
        options.left_out("empty tokens", len(_items(record.get(token_field))) - len(words))
        options.left_out("records without tokens", not words)
        if words:
            sentences.append(TaggedWords(record.origin, words, tags))
            classes.append(parse_cats(record.get(class_field), record.origin))
    found = {tag for sentence in sentences for tag in sentence.tags}
    if found and all(tag.lstrip("-").isdigit() or tag in ("_", MISSING) for tag in found):
        raise source.error(
            f"the tags under {tag_field} are numbers, and nothing names them. Put "
            'a label.json beside the file, such as ["O", "B-PER", "I-PER"], or export the data as '
            "Parquet, which keeps the names."
        )
    source.reading = f"tokens from {token_field}, tags from {tag_field}"
    if not options.wanted.has_classes:
        yield from sentence_docs(source, sentences)
        return
    source.reading += f", labels from {class_field}"
    for entry, cats in zip(sentence_entries(source, sentences), classes, strict=True):
        yield replace(entry, cats=cats)


def _own_names(source: Source) -> tuple[str, ...]:
    """What the task's tags are called. Slots and nested spans go by the names of entities."""
    return source.wanted.column_names or ENTITIES.column_names


def _class_field(source: Source) -> str | None:
    """The field with one label for the whole sentence."""
    tokens = _token_field(source)
    names = set(source.names) - {*(_tag_fields(source, tokens) if tokens else ())}
    return source.given_labels or first_named(names, ("intent", "intentlabel", *LABEL_NAMES))


def _items(value: Any) -> list[Any]:
    """A list, or a string that has spaces between its items."""
    found = decoded(value)
    return found.split() if isinstance(found, str) else list(found) if _is_list(found) else []


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _token_field(source: Source) -> str | None:
    if not source.sample:
        return None
    if source.options.text_column is not None:
        return source.given_texts
    names = {plain_name(name): name for name in source.names}
    for name in (names[n] for n in ("tokens", "words", *TOKEN_NAMES, *TEXT_NAMES) if n in names):
        values = list(map(_items, source.sampled(name)))
        if any(values) and all(is_list_of(words, _PLAIN) for words in values):
            return name
    return None


def _tag_fields(source: Source, token_field: str) -> list[str]:
    """The fields that mostly have one plain item for each token."""

    def fits(record: Record, name: str) -> bool:
        value, words = decoded(record.get(name)), _items(record.get(token_field))
        if isinstance(value, str):  # Only span tags can be told from prose.
            return len(value.split()) == len(words) > 1 and all(map(split_tag, value.split()))
        is_plain = _is_list(value) and is_list_of(list(value), _PLAIN)
        is_listed = _is_list(decoded(record.get(token_field)))
        return is_plain and bool(value) and (is_listed or len(value) == len(words) > 1)

    filled = [record for record in source.sample if _items(record.get(token_field))]
    names = [name for name in source.names if name != token_field]
    return [name for name in names if 2 * sum(fits(r, name) for r in filled) >= max(len(filled), 1)]


def _choose_tags(source: Source, token_field: str) -> str:
    """The field with the task's own name for its tags, or else the only one that fits."""
    task, fields = source.options.task, _tag_fields(source, token_field)
    own = _own_names(source)
    foreign = SPECIFIC_TAG_NAMES - set(own)
    named = ([f for f in fields if plain_name(f) in names] for names in (own, TAG_NAMES))
    fitting = next(filter(None, named), [f for f in fields if plain_name(f) not in foreign])
    fitting = [field for field in fitting if plain_name(field) == "xpos"] or fitting
    if not source.wanted.is_token_tags and len(fitting) > 1:
        fitting = [f for f in fitting if any(OUTSIDE in _items(v) for v in source.sampled(f))]
    if len(fitting) != 1:
        raise source.error(
            f"which field holds the tags for --task {task}? It has "
            f"{listing(fields or source.names)}. Name one with --column."
        )
    return fitting[0]


def _sentence(
    record: Record, token_field: str, tag_field: str, missing: str
) -> tuple[list[str], list[str]]:
    words, tags = (_items(record.get(field)) for field in (token_field, tag_field))
    if record.get(tag_field) in (None, "") and "intent" in record.fields:
        tags = [None] * len(words)
    if len(words) != len(tags):
        raise record.error(f"{len(words)} tokens, and {len(tags)} tags under {tag_field}.")
    # Corpora that were cut at single spaces have empty tokens, which a Doc cannot hold.
    pairs = [(w, t) for w, t in zip(words, tags, strict=True) if w not in (None, "")]
    words = [sys.intern(str(word)) for word, _ in pairs]
    tags = [missing if tag in (None, "") else sys.intern(str(tag).strip()) for _, tag in pairs]
    check_text("".join(words + tags), record.origin)
    return words, tags
