"""Running a model over long Docs a few sentences at a time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from spacy.attrs import IDX, NORM, ORTH, SPACY
from spacy.tokens import Doc
from thinc.types import Floats2d

from ..layers.bridge import Embedder
from ..layers.options import reach_of
from ..runtime.packing import bounded_groups
from ..text.sentences import split_sentences
from .batching import characters_in

_PIECE_CHARACTERS = 15_000


def predict_in_pieces(model: Embedder, docs: Sequence[Doc]) -> list[Floats2d]:
    """As `model.predict`, but its inner layers never hold the vectors of a whole long Doc."""
    is_long = [characters_in(doc) > _PIECE_CHARACTERS for doc in docs]
    if not any(is_long) or reach_of(model) == "doc":
        return model.predict(list(docs))
    short = iter(model.predict([doc for doc, long in zip(docs, is_long, strict=True) if not long]))
    return [
        _predict_long(model, doc) if long else next(short)
        for doc, long in zip(docs, is_long, strict=True)
    ]


def _predict_long(model: Embedder, doc: Doc) -> Floats2d:
    starts = sorted({0, *split_sentences(doc)})
    if len(starts) == 1:
        return model.predict([doc])[0]
    outputs, done = model.ops.alloc2f(len(doc), model.get_dim("nO"), zeros=False), 0
    for piece in _pieces(doc, starts):
        outputs[done : (done := done + len(piece))] = model.predict([piece])[0]
    return outputs


def _pieces(doc: Doc, starts: list[int]) -> Iterator[Doc]:
    """With all that our layers read, and with the whole Doc's boundaries."""
    values = doc.to_array([ORTH, SPACY, NORM, IDX])
    is_start: Any = np.isin(np.arange(len(doc)), starts)
    sizes = np.diff([*values[starts, 3].tolist(), characters_in(doc)]).tolist()
    edges = [starts[group.start] for group in bounded_groups(sizes, _PIECE_CHARACTERS)]
    for start, end in pairwise([*edges, len(doc)]):
        keys, spaces, norms, _ = values[start:end].T
        words = [doc.vocab.strings[int(key)] for key in keys]
        piece = Doc(
            doc.vocab, words, spaces.astype(bool).tolist(), sent_starts=is_start[start:end].tolist()
        )
        yield piece.from_array([NORM], np.ascontiguousarray(norms[:, None]))  # type: ignore[arg-type]
