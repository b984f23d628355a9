"""Storing a tagger's confidences on a Doc, by component and label."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc, Span, Token

from .extensions import StorageKey, is_same_token, register_getter, storage_key, token_extents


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
    others = {name: v for name, v in doc.user_data.get(key, {}).items() if name != component}
    doc.user_data[key] = {**others, component: value}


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
