"""Cutting long labelled documents into passages, in which a sentence keeps its neighbours."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ..text.sentences import split_sentences
from .compact_docs import cut_doc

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
    yield from cut_doc(doc, cuts)
