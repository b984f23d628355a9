"""What a tagger does about text in another letter case, and about lists and addresses.

Its model reads copies of Docs with some words changed. A copy has one token for each token of its
Doc, so gold labels and predictions keep their places. A model that reads more than the words, such
as a listener, gets the Docs themselves.
"""

import random
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from spacy.attrs import NORM, SENT_START
from spacy.tokens import Doc
from spacy.training import Example

from ..layers.bridge import Embedder
from ..layers.options import reach_of
from ..text.sentences import DocBatch, split_sentences
from ..text.tags import split_tag
from .targets import EntityTarget

# For each Doc, the tokens that start a line of a list, an address or a signature.
ItemStarts = Sequence[Sequence[int]]

# Lower case is the commonest style, and the hardest.
_STYLES = (str.lower, str.lower, str.upper, str.capitalize)


def with_varied_case(model: Embedder, docs: list[Doc], share: float) -> Iterator[Doc]:
    """Each Doc, or this share of the time a copy in lower case, capitals or title case.

    A whole Doc changes at once, so that frozen layers have only a few forms of it to remember.
    """
    can_vary = share > 0 and reach_of(model) != "doc"
    for doc in docs:
        if can_vary and random.random() < share:
            style = random.choice(_STYLES)
            doc = _rewritten(doc, {token.i: style(token.text) for token in doc})
        yield doc


def multiline_labels(
    target: EntityTarget, examples: Sequence[Example], starts: ItemStarts
) -> Iterator[str]:
    """The labels of the gold spans that hold several items, as a whole address does."""
    for example, own in zip(examples, starts, strict=True):
        for first, end, label in target.gold(example).spans if own else ():
            if any(first < start < end for start in own):
                yield label


def tags_within_a_line(tags: Sequence[str], multiline: Collection[str]) -> list[int]:
    """The numbers of the tags that continue a span, and so cannot start an item."""
    parts = (split_tag(tag) or ("O", "") for tag in tags)
    return [n for n, (place, label) in enumerate(parts) if place in "IL" and label not in multiline]


def with_commas(model: Embedder, docs: list[Doc], starts: ItemStarts) -> list[Doc]:
    """The Docs with a comma for the line break before each item.

    Layers skip white space, so they would read the lines of an address as one long name.
    """
    if not any(starts) or reach_of(model) == "doc":
        return docs
    return DocBatch(map(_with_commas, docs, starts))


def _with_commas(doc: Doc, item_starts: Sequence[int]) -> Doc:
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
