"""Coreference as JSON records, each with a document and its `clusters` of mentions.

A mention is two numbers. Beside `sentences` or `tokens` they count tokens, and the second is
usually the mention's last token. Beside only a `text` they count characters, as a slice does.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ..entries import Entry, Located, Mark, whole_number
from ..origin import check_text, tokenize
from ..sources.field_names import CLUSTER_FIELDS, listing
from ..sources.records import Record, decoded, is_list_of
from ..sources.source import Source
from ..spans.mentions import Tokens, with_clusters
from ..spans.offset_units import to_code_points
from ..spans.tags import sentence_doc
from .records import counts_utf16

_TOKEN_FIELDS = ("sentences", "tokens", "words", "document")
_CUT = "mentions that cut a token, which were left out"


def recognises(source: Source) -> bool:
    """Whether it holds records."""
    return source.container in ("records", "frame")


def read(source: Source) -> Iterator[Located]:
    """A Doc for each record."""
    records = [_Document(record, source.given_labels) for record in source.records()]
    is_inclusive = _has_inclusive_ends(source, [each for each in records if each.words])
    _to_code_points(source, [each for each in records if not each.words])
    for each in records:
        doc = each.make_doc(source.nlp)
        clusters = [[each.tokens_of(doc, m, is_inclusive) for m in own] for own in each.clusters]
        for _ in range(sum(own.count(None) for own in clusters)):
            source.options.report(_CUT, each.origin, "Mend the offsets, or the tokenizer.")
        kept = (filter(None, own) for own in clusters)
        yield with_clusters(doc, kept, source.options), each.origin


class _Document:
    """One record. words: its tokens, if it has any. lengths: of its sentences, if it has any."""

    def __init__(self, record: Record, field: str | None) -> None:
        self.origin, self.record = record.origin, record
        if "subtoken_map" in record.fields:
            raise self.origin.error("its sentences are a transformer's pieces. Export the words.")
        given = decoded(record.first_of(*_TOKEN_FIELDS)) or []
        has_sentences = is_list_of(given, list)
        sentences = given if has_sentences else [given]
        if not all(is_list_of(words, str) and all(words) for words in sentences):
            raise self.origin.error("its tokens must be a list of words, or a list of such lists.")
        self.words: list[str] = [word for sentence in sentences for word in sentence]
        self.lengths = list(map(len, sentences)) if has_sentences else []
        self._starts = list(accumulate(self.lengths, initial=0))
        clusters = decoded(record.first_of(*[field] if field else CLUSTER_FIELDS))
        if not (isinstance(clusters, list) and all(map(_is_cluster, clusters))):
            raise self.origin.error(
                'it needs "clusters" like [[[0, 1], [5, 5]]], with a list of mentions for each. '
                f"Its fields are {listing(record.names)}."
            )
        self.clusters = [[[whole_number(n) or 0 for n in m] for m in each] for each in clusters]

    def make_doc(self, nlp: Language) -> Doc:
        if not self.words:
            return tokenize(nlp, self.record.text, self.origin)
        check_text("".join(self.words), self.origin)
        if not self.lengths:
            return Doc(nlp.vocab, self.words)
        return sentence_doc(nlp.vocab, self.words, [True] * len(self.words), self.lengths)

    def tokens_of(self, doc: Doc, mention: Sequence[int], is_inclusive: bool) -> Tokens | None:
        """A mention's tokens, or None if its characters cut one."""
        *sentence, start, end = mention
        if sentence:  # PreCo counts within a sentence, as a slice does.
            if not (0 <= sentence[0] < len(self.lengths) and end <= self.lengths[sentence[0]]):
                raise self.origin.error(f"the mention {list(mention)} is outside its sentence.")
            offset = self._starts[sentence[0]]
            start, end = start + offset, end + offset
        elif self.words:
            end += is_inclusive
        if not 0 <= start < end <= (len(doc) if self.words else len(self.record.text)):
            raise self.origin.error(f"the mention {list(mention)} is empty, or outside the text.")
        if self.words:
            return start, end
        # A selection with the mouse often takes the space beside a word too.
        inner = self.record.text[start:end]
        span = doc.char_span(end - len(inner.lstrip()), start + len(inner.rstrip()))
        return (span.start, span.end) if span else None


def _to_code_points(source: Source, documents: Sequence[_Document]) -> None:
    """Mentions that count characters follow the rules of all other offsets."""
    entries = []
    for each in documents:
        marks = [Mark(m[-2], m[-1], "") for cluster in each.clusters for m in cluster]
        entries.append(entry := Entry(each.origin, each.record.text, marks))
        entry.counts_utf16 = counts_utf16(each.record, entry)
    to_code_points(entries, source.options)
    for each, entry in zip(documents, entries, strict=True):
        for mention, mark in zip(chain.from_iterable(each.clusters), entry.marks, strict=True):
            mention[-2:] = mark.start, mark.end


def _is_cluster(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(m, list | tuple) and len(m) in (2, 3) and None not in map(whole_number, m)
        for m in value
    )


def _has_inclusive_ends(source: Source, documents: Sequence[_Document]) -> bool:
    """Whether a mention's second number is its last token, and not the one after it."""
    ends = [
        (mention[1] - mention[0], len(document.words) - mention[1])
        for document in documents
        for cluster in document.clusters
        for mention in cluster
        if len(mention) == 2
    ]
    if not ends:
        return True
    if source.options.format:
        is_inclusive = source.options.format == "clusters"
    # Only an inclusive end can equal its start, and only an exclusive one the number of tokens.
    elif not (is_inclusive := any(size == 0 for size, _ in ends)) and all(left for _, left in ends):
        raise source.error(
            "a mention such as [3, 4] could be the tokens 3 and 4, or only token "
            "3. Pass --format clusters for the first reading, or --format clusters-exclusive."
        )
    source.reading = f"mentions {'with' if is_inclusive else 'without'} the token at their end"
    return is_inclusive
