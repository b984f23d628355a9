"""A tagger's confidences: those of its spans, and storing them on a Doc by component and label."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc, Span, Token

from ..layers.heads.tagger_head import BestTags
from ..predict.packing import starts_of
from ..text.sentences import Sequences, owners_of, token_edges
from ..text.tags import SpanDecoder
from .extensions import StorageKey, is_same_token, register_getter, storage_key, token_extents


def scored_spans(
    docs: Sequence[Doc],
    sequences: Sequences,
    best: BestTags,
    tag_set: Sequence[str],
    decode: SpanDecoder,
    confidence: str,
) -> Iterator[dict[Span, float]]:
    """For each Doc, its spans with their confidences.

    A whole batch's spans would live long enough to set off Python's full garbage collection.

    confidence: "marginal" is the probability of a span's whole run of tags, and "flair" is the
        mean of its words' confidences.
    """
    edges, firsts = token_edges(docs), starts_of(sequences.lengths)
    owners = owners_of(sequences.rows[firsts], edges)
    # The loop takes single items, for which lists are far quicker than arrays.
    tags = [tag_set[number] for number in best.tags.tolist()]
    tokens = (sequences.rows - edges[owners].repeat(sequences.lengths)).tolist()
    probabilities, conditionals = best.probabilities.tolist(), best.conditionals.tolist()
    sentences = zip(firsts.tolist(), sequences.lengths.tolist(), strict=True)
    for doc, count in zip(docs, np.bincount(owners, minlength=len(docs)).tolist(), strict=True):
        found = {}
        for first, length in islice(sentences, count):
            for start, end, label in decode(tags[first : first + length]):
                start, end = first + start, first + end
                if confidence == "flair":
                    score = sum(probabilities[start:end]) / (end - start)
                else:
                    score = probabilities[start] * math.prod(conditionals[start + 1 : end])
                found[Span(doc, tokens[start], tokens[end - 1] + 1, label)] = score
        yield found


def register_confidence(attr: str) -> None:
    """Make `span._.<attr>` and `token._.<attr>` read the stored confidences."""
    register_getter(Span, attr, _span_confidence)
    register_getter(Token, attr, _token_confidence)


def store_span_confidences(attr: str, component: str, scored: Iterable[tuple[Span, float]]) -> None:
    """Store the confidence that a component has in each of some spans."""
    for span, score in scored:
        key = storage_key(f"{attr}/{span.label_}", span)
        _store_last(span.doc, key, component, score)


def store_token_confidences(
    attr: str, component: str, doc: Doc, scores: NDArray[np.float32]
) -> None:
    """Store a component's confidences, (tokens,), with NaN where a token has another's answer."""
    entry = {"scores": scores, "tokens": token_extents(doc)}
    _store_last(doc, storage_key(f"{attr}/tokens"), component, entry)


def _store_last(doc: Doc, key: StorageKey, component: str, value: object) -> None:
    """The getters read the last entry, so this component's goes to the end."""
    # This is a new dict, because a copy of the Doc may share the old one.
    entries = doc.user_data[key] = dict(doc.user_data.get(key, ()))
    entries.pop(component, None)
    entries[component] = value


def _span_confidence(attr: str, span: Span) -> float | None:
    """From the last component that found this span with this label."""
    by_component = span.doc.user_data.get(storage_key(f"{attr}/{span.label_}", span), {})
    return next(reversed(by_component.values()), None)


def _token_confidence(attr: str, token: Token) -> float | None:
    """From the last component that tagged this token."""
    for entry in reversed(token.doc.user_data.get(storage_key(f"{attr}/tokens"), {}).values()):
        if is_same_token(entry["tokens"], token) and not np.isnan(entry["scores"][token.i]):
            return float(entry["scores"][token.i])
    return None
