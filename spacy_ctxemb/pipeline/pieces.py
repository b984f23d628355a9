"""Running a model for a component, with long Docs cut into pieces of a few sentences."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from spacy.attrs import IDX, NORM, ORTH, SPACY
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from thinc.types import Floats2d

from ..errors import CtxembError
from ..layers.bridge import Embedder
from ..layers.options import reach_of
from ..runtime.packing import bounded_groups
from ..text.sentences import split_sentences
from .batching import characters_in

_PIECE_CHARACTERS = 15_000


def predict_in_pieces(model: Embedder, docs: list[Doc]) -> list[Floats2d]:
    """As `model.predict`, but its inner layers never hold the vectors of a whole long Doc.

    A Doc is cut only if every layer has declared that it reads no further than a sentence.
    """
    _check_listeners(model, docs)
    is_long = [characters_in(doc) > _PIECE_CHARACTERS for doc in docs]
    if not any(is_long) or reach_of(model) == "doc":
        return model.predict(docs)
    short = iter(model.predict([doc for doc, long in zip(docs, is_long, strict=True) if not long]))
    return [
        _predict_long(model, doc) if long else next(short)
        for doc, long in zip(docs, is_long, strict=True)
    ]


def _check_listeners(model: Embedder, docs: Sequence[Doc]) -> None:
    """A listener reads `doc.tensor`, and spaCy gives it zeros in silence if there is none."""
    for listener in (layer for layer in model.walk() if isinstance(layer, Tok2VecListener)):
        width = listener.get_dim("nO")
        for doc in filter(len, docs):
            if (found := doc.tensor.shape[-1] if doc.tensor.size else 0) != width:
                cause = f"another has set {found}" if found else "none has run before it"
                raise CtxembError(
                    f"This component listens to a `tok2vec` that gives {width} columns, and "
                    f"{cause}. Add the `tok2vec` that it was trained with before it. Or, before "
                    "you move it, give it its own copy: source_nlp.replace_listeners("
                    "TOK2VEC_NAME, COMPONENT_NAME, ['model.tok2vec'])."
                )


def _predict_long(model: Embedder, doc: Doc) -> Floats2d:
    starts = sorted({0, *split_sentences(doc)})
    if len(starts) == 1:
        return model.predict([doc])[0]
    outputs, done = model.ops.alloc2f(len(doc), model.get_dim("nO"), zeros=False), 0
    for piece in _pieces(doc, starts):
        outputs[done : (done := done + len(piece))] = model.predict([piece])[0]
    return outputs


def _pieces(doc: Doc, starts: list[int]) -> Iterator[Doc]:
    """Short Docs with the words, spaces and norms of a long one, and its sentence boundaries."""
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
