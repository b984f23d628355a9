"""Copies of Docs with some words changed, which a model reads in place of the Docs themselves.

A copy has one token for each token of its Doc, so gold labels and predictions keep their places.
"""

import random
from collections.abc import Sequence
from typing import Any

from spacy.attrs import NORM, SENT_START
from spacy.tokens import Doc

from ..text.sentences import split_sentences

# Lower case is the commonest style, and the hardest.
_STYLES = (str.lower, str.lower, str.upper, str.capitalize)


def with_varied_case(doc: Doc, share: float) -> Doc:
    """The Doc, or this share of the time a copy in lower case, capitals or title case.

    A whole Doc changes at once, so that frozen layers have only a few forms of it to remember.
    """
    if random.random() >= share:
        return doc
    style = random.choice(_STYLES)
    return _rewritten(doc, {token.i: style(token.text) for token in doc})


def with_commas(doc: Doc, item_starts: Sequence[int]) -> Doc:
    """The Doc with a comma for the line break before each of these tokens.

    Layers skip white space, so they would read the lines of an address as one long name.
    """
    changes = {}
    starts_sentence = set(split_sentences(doc)) if item_starts else set()
    for start in item_starts:
        last = start - 1
        while doc[last].is_space:
            last -= 1
        if not doc[last].is_punct and starts_sentence.isdisjoint(range(last + 1, start + 1)):
            changes[last + 1] = ","
    return _rewritten(doc, changes)


def _rewritten(doc: Doc, changes: dict[int, str]) -> Doc:
    """A Doc with only the words, spaces, norms and sentence starts, or itself without changes."""
    if not changes:
        return doc
    words = [changes.get(token.i, token.text) for token in doc]
    copy = Doc(doc.vocab, words, [bool(token.whitespace_) for token in doc])
    values: Any = doc.to_array([NORM, SENT_START])
    for place in changes:
        if doc[place].is_space:
            values[place, 0] = copy[place].norm
    return copy.from_array([NORM, SENT_START], values)
