"""Docs from words that each have a tag, in any of the schemes that mark spans."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
from spacy.tokens import Doc, Span
from spacy.util import filter_spans
from spacy.vocab import Vocab

from ...text.tags import (
    MISSING,
    OUTSIDE,
    LabelledSpan,
    count_repairs,
    span_labels,
    spans_from_tags,
    split_tag,
)
from ..annotations import SPANCAT_KEY
from ..entries import Entry, Located, Mark
from ..options import ReadOptions
from ..origin import Origin
from ..sources.source import Source

# The tags of each sentence.
Sentences = Sequence[Sequence[str]]

UNKNOWN_TAG = "A tag is O, or a label with the prefix B-, I-, E-, S-, L- or U-."
NAMELESS = "ENTITY"
_SUFFIXED = re.compile(r"(.+)[-_]([BIES])")
# A letter and a dash are a prefix, though perhaps a mistyped one.
_PREFIX_LIKE = re.compile(r"[A-Za-z][-_]")
_LAYER_MARK = re.compile(r"[#|](?=[BIESLU]-|O(?:[#|]|$))")


class TaggedWords(NamedTuple):
    """A sentence with a tag for each word, as the file has it."""

    origin: Origin
    words: list[str]
    tags: list[str]


def span_scheme(values: Mapping[str, int]) -> dict[str, str] | None:
    """For a column of span tags, each value as a tag with a prefix. None for any other column.

    values: how often each occurs. One that is a mistake is left out of the result.
    """
    total = sum(values.values())
    valid = {value: value for value in values if split_tag(value)}
    outside = {value: value for value in valid if value.upper() in (OUTSIDE, MISSING)}
    prefixed = sum(values[value] for value in valid.keys() - outside.keys())
    others = values.keys() - valid.keys() - {""}
    if prefixed and others == {"_"} and OUTSIDE not in values:
        return valid | {"_": OUTSIDE}
    has_outside = values.get(OUTSIDE, 0) >= 0.1 * total
    if others and not prefixed and others <= set("BIES") and ("B" in others or has_outside):
        return outside | {value: f"{value}-{NAMELESS}" for value in others}
    suffixed = {value: _SUFFIXED.fullmatch(value) for value in values.keys() - outside.keys()}
    if others and outside and all(suffixed.values()):
        return outside | {value: f"{m[2]}-{m[1]}" for value, m in suffixed.items() if m}
    names = {v for v in others if any(map(str.isalpha, v)) and not _PREFIX_LIKE.match(v)}
    if has_outside and len(names) <= 200 and sum(map(values.__getitem__, names)) > 3 * prefixed:
        # Without prefixes, neighbours with one label are one span.
        return outside | {v: f"I-{v}" for v in names | (valid.keys() - outside.keys())}
    is_tagged = any(value != MISSING for value in valid)
    return valid if is_tagged and 2 * sum(map(values.__getitem__, valid)) >= total else None


def describe_scheme(scheme: Mapping[str, str]) -> str:
    """Words for the summary if the tags have no prefix, and otherwise none."""
    is_bare = any(tag == f"I-{value}" for value, tag in scheme.items())
    return ", where neighbours with one label are one span" if is_bare else ""


def count_broken_tags(sentences: Sentences, options: ReadOptions) -> None:
    """Count the span tags that break their scheme."""
    sentences = [tags for tags in sentences if tags.count(OUTSIDE) < len(tags)]
    tags = set(chain.from_iterable(sentences))
    if not any(len(_layers(tag)) > 1 for tag in tags):
        options.counts["tags repaired"] += count_repairs(sentences)


def sentence_docs(source: Source, sentences: Sequence[TaggedWords]) -> Iterator[Located]:
    """A Doc for each sentence, once all the tags are known to suit the task."""
    if not source.wanted.is_token_tags:
        _to_prefixed_tags(source, sentences)
    for origin, words, tags in sentences:
        yield tagged_doc(source, words, [True] * len(words), [[tags]]), origin


def sentence_entries(source: Source, sentences: Sequence[TaggedWords]) -> Iterator[Entry]:
    """An entry for each sentence with its spans, for a format that adds a class."""
    _to_prefixed_tags(source, sentences)
    for origin, words, tags in sentences:
        is_complete = set(tags) != {MISSING}
        unknown = [(i, i + 1, "") for i, tag in enumerate(tags) if tag == MISSING and is_complete]
        entry = words_entry(origin, words, [*_spans([tags]), *unknown])
        entry.is_sentence, entry.is_complete = True, is_complete or not source.wanted.has_spans
        yield entry


def words_entry(origin: Origin, words: Sequence[str], spans: Iterable[LabelledSpan]) -> Entry:
    """An entry from tokens, and spans that count them. An empty token is left out."""
    starts = list(accumulate((len(word) + bool(word) for word in words), initial=0))
    marks = [Mark(starts[start], starts[end] - 1, label) for start, end, label in spans]
    kept = list(filter(None, words))
    entry = Entry(origin, " ".join(kept), marks, words=kept, counts_utf16=False)
    entry.spaces = [index < len(kept) - 1 for index in range(len(kept))]
    return entry


def _to_prefixed_tags(source: Source, sentences: Sequence[TaggedWords]) -> None:
    counts = Counter(tag for sentence in sentences for tag in sentence.tags)
    scheme = span_scheme(counts) or {tag: tag for tag in counts if split_tag(tag)}
    source.reading += describe_scheme(scheme)
    for origin, _, tags in sentences:
        if unknown := [tag for tag in tags if tag not in scheme]:
            raise origin.error(f"unknown tag {unknown[0]!r:.80}. {UNKNOWN_TAG}")
        tags[:] = map(scheme.__getitem__, tags)
    count_broken_tags([sentence.tags for sentence in sentences], source.options)


def sentence_doc(
    vocab: Vocab, words: Sequence[str], spaces: Sequence[bool], lengths: Iterable[int]
) -> Doc:
    """A Doc whose sentences have these numbers of words. No space follows the last word."""
    doc = Doc(vocab, list(words), [*spaces[:-1], False][: len(words)])
    starts: Any = np.full(len(words), -1, dtype=np.int64)
    for start in accumulate(lengths, initial=0):
        starts[start : start + 1] = 1
    return doc.from_array(["SENT_START"], starts.view(np.uint64))


def tagged_doc(
    source: Source, words: Sequence[str], spaces: Sequence[bool], columns: Sequence[Sentences]
) -> Doc:
    """A Doc with the annotation of the task.

    columns: each column of tags. Only spans that may overlap come from several.
    """
    options, sentences = source.options, columns[-1]
    doc = sentence_doc(source.nlp.vocab, words, spaces, map(len, sentences))
    tags = list(chain.from_iterable(sentences))
    if options.wanted.is_token_tags:
        for token, tag in zip(doc, tags, strict=True):
            token.tag_ = "" if tag == "_" else tag
        return doc
    found = dict.fromkeys(span for column in columns for span in _spans(column))
    spans = [Span(doc, *span) for span in found]
    if options.wanted.may_overlap:
        doc.spans[SPANCAT_KEY] = spans
        # A span group cannot say that a word's annotation is missing, so `doc.ents` does.
        by_word = zip(*map(chain.from_iterable, columns), strict=True)
        if unknown := [doc[i : i + 1] for i, own in enumerate(by_word) if set(own) == {MISSING}]:
            doc.set_ents(filter_spans(spans), missing=unknown)
        return doc
    entities = filter_spans(spans) if len(spans) > 1 else spans
    options.count("spans that overlap a longer one", len(spans) - len(entities))
    missing = [doc[i : i + 1] for i, tag in enumerate(tags) if tag == MISSING]
    doc.set_ents(entities, missing=missing)
    return doc


@lru_cache(maxsize=4096)
def _layers(tag: str) -> Sequence[str]:
    """The tags of nested spans, which some corpora join as in `B-ORG#B-LOC`."""
    return _LAYER_MARK.split(tag)


def _unjoined(tags: Sequence[str]) -> Iterator[list[str]]:
    """Rows of plain tags: one for each label, and more where a label lies inside itself."""
    parts = list(map(_layers, tags))
    for label in span_labels(chain.from_iterable(parts)):
        own = [sorted((p for p in each if p[2:] == label), key=_outer_first) for each in parts]
        yield from map(list, zip_longest(*own, fillvalue=OUTSIDE))


def _outer_first(tag: str) -> int:
    """The rank of a prefix. A span that passes through a word lies outside one that ends there."""
    return "IBELSU".find(tag[0])


def _spans(sentences: Sentences) -> Iterator[LabelledSpan]:
    offset = 0
    for tags in sentences:
        distinct = set(tags) - {OUTSIDE}
        layers = [tags] if distinct else []
        if any(len(_layers(tag)) > 1 for tag in distinct):
            layers = list(_unjoined(tags))
        for layer in layers:
            for start, end, label in spans_from_tags(layer):
                yield offset + start, offset + end, label
        offset += len(tags)
