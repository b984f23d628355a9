"""Reading gold spans or tags out of examples, and placing them among the words of a batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ORTH
from spacy.tokens import Doc, Span
from spacy.training import Example

from ..predict.packing import Indices
from ..text.sentences import Sequences, owners_of, token_edges, word_rows
from ..text.tags import OUTSIDE, tags_for_span
from .targets import EntityTarget, TokenTarget


@dataclass(frozen=True)
class GoldTags:
    """The gold tags of a batch.

    tags: one for each word, and "" where the annotation is missing.
    crossing: how many gold spans were lost to a sentence boundary.
    dropped: how many were lost to an overlap or to the tokenisation.
    """

    tags: list[str]
    crossing: int = 0
    dropped: int = 0


def gold_tags(
    target: TokenTarget | EntityTarget, examples: Sequence[Example], sequences: Sequences
) -> GoldTags:
    """The tags of the words in `sequences`. Spans become BILUO tags."""
    if isinstance(target, TokenTarget):
        every = [tag or "" for example in examples for tag in target.gold(example)]
        return GoldTags([every[row] for row in sequences.rows.tolist()])
    golds = [target.gold(example) for example in examples]
    outside = np.concatenate([gold.outside for gold in golds])[sequences.rows]
    tags = [OUTSIDE if is_outside else "" for is_outside in outside.tolist()]
    sentence_of: Indices = np.repeat(np.arange(len(sequences.lengths)), sequences.lengths)
    crossing = offset = 0
    for gold in golds:
        for start, end, label in gold.spans:
            # Counting in words also trims white space off the span's ends.
            first, stop = sequences.rows.searchsorted([offset + start, offset + end]).tolist()
            if first == stop:
                continue
            if sentence_of[first] == sentence_of[stop - 1]:
                tags[first:stop] = tags_for_span(label, stop - first)
            else:
                tags[first:stop] = [""] * (stop - first)
                crossing += 1
        offset += len(gold.outside)
    return GoldTags(tags, crossing, sum(gold.dropped for gold in golds))


def aligned_spans(example: Example, spans: Iterable[Span]) -> list[Span]:
    """Gold spans in the predicted Doc's tokens, without those that do not fit them."""
    doc = example.predicted
    # spaCy's alignment is slow, and most corpora give the pipeline their own tokens.
    if np.array_equal(doc.to_array(ORTH), example.reference.to_array(ORTH)):
        return [Span(doc, span.start, span.end, span.label_) for span in spans]
    return example.get_aligned_spans_y2x(list(spans), allow_overlap=True)


class WordPlaces:
    """A batch's words, end to end. In each method, `number` says which of its Docs is meant."""

    def __init__(self, docs: Sequence[Doc]) -> None:
        self._docs, self._edges = docs, token_edges(docs)
        self.rows: Indices = word_rows(docs)

    def of(self, number: int, span: Span) -> range:
        """The places of a span's words."""
        return range(*self.rows.searchsorted(self._edges[number] + [span.start, span.end]))

    def of_doc(self, number: int) -> slice:
        """The places of all of a Doc's words."""
        return slice(*self.rows.searchsorted(self._edges[number : number + 2]).tolist())

    def owner(self, place: int) -> int:
        """The number of the Doc that has a word."""
        return int(owners_of(self.rows[place], self._edges))

    def tokens(self, number: int, chosen: NDArray[np.bool_]) -> list[int]:
        """The tokens of one Doc that `chosen`, a mask over the batch's words, picks."""
        own = self.of_doc(number)
        tokens: list[int] = (self.rows[own][chosen[own]] - self._edges[number]).tolist()
        return tokens

    def span(self, number: int, start: int, end: int, label: str = "") -> Span:
        """The span of one Doc that covers these places."""
        first, last = self.rows[[start, end - 1]] - self._edges[number]
        return Span(self._docs[number], first, last + 1, label)
