"""Turning the tags that a head chose for a batch into each Doc's spans and their confidences."""

import math
from collections.abc import Sequence

from spacy.tokens import Doc, Span

from ..layers.heads.tagger_head import BestTags
from ..predict.packing import starts_of
from ..text.sentences import Sequences, token_edges
from ..text.tags import SpanDecoder


def scored_spans(
    docs: Sequence[Doc],
    sequences: Sequences,
    best: BestTags,
    tag_set: Sequence[str],
    decode: SpanDecoder,
    confidence: str,
) -> list[dict[Span, float]]:
    """For each Doc, its spans with their confidences.

    confidence: "marginal" is the probability of a span's whole run of tags, and "flair" is the
        mean of its words' confidences.
    """
    found: list[dict[Span, float]] = [{} for _ in docs]
    edges, firsts = token_edges(docs), starts_of(sequences.lengths)
    owners = edges.searchsorted(sequences.rows[firsts], side="right") - 1
    # The loop takes single items, for which lists are far quicker than arrays.
    tags = [tag_set[number] for number in best.tags.tolist()]
    tokens = (sequences.rows - edges[owners].repeat(sequences.lengths)).tolist()
    probabilities, conditionals = best.probabilities.tolist(), best.conditionals.tolist()
    sentences = zip(firsts.tolist(), sequences.lengths.tolist(), owners.tolist(), strict=True)
    for first, length, owner in sentences:
        for start, end, label in decode(tags[first : first + length]):
            start, end = first + start, first + end
            if confidence == "flair":
                score = sum(probabilities[start:end]) / (end - start)
            else:
                score = probabilities[start] * math.prod(conditionals[start + 1 : end])
            found[owner][Span(docs[owner], tokens[start], tokens[end - 1] + 1, label)] = score
    return found
