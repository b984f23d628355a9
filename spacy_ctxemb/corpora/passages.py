"""Cutting long labelled documents into passages, in which a sentence keeps its neighbours."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Span

from ..text.sentences import split_sentences

# A batch never cuts a Doc, so a longer one would make every step slow. This about fills one of a
# transformer's windows.
_PASSAGE_TOKENS = 150


def learned_from_passages(nlp: Language) -> bool:
    """Whether a pipeline was trained to read each sentence with its neighbours."""
    return bool(nlp.config.get("corpora", {}).get("train", {}).get("passages"))


def passages_of(doc: Doc) -> Iterator[Doc]:
    """Runs of whole sentences. No cut falls inside an entity or a span."""
    if len(doc) <= _PASSAGE_TOKENS:
        yield doc
        return
    is_inside = np.zeros(len(doc), dtype=bool)
    for span in (*doc.ents, *(span for group in doc.spans.values() for span in group)):
        is_inside[span.start + 1 : span.end] = True
    cuts = [0]
    starts = [start for start in split_sentences(doc) if not is_inside[start]]
    for start, end in pairwise([*starts, len(doc)]):
        if end - cuts[-1] > _PASSAGE_TOKENS and start > cuts[-1]:
            cuts.append(start)
    # Given the array, `as_doc` does not build it again for each passage.
    attributes: Any = doc._get_array_attrs()
    array = doc.to_array(attributes)
    stretches: list[Any] = [doc[start:end] for start, end in pairwise([*cuts, len(doc)])]
    passages = [stretch.as_doc(array_head=attributes, array=array) for stretch in stretches]
    for key, group in doc.spans.items():
        for passage in passages:
            passage.spans[key] = []
        for span in group:
            number = int(np.searchsorted(cuts, span.start, side="right")) - 1
            bounds = span.start - cuts[number], span.end - cuts[number]
            passages[number].spans[key].append(Span(passages[number], *bounds, span.label))
    yield from passages
