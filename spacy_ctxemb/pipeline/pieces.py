"""Running a model for a component, with long Docs cut into pieces of a few sentences.

These are not a transformer's word pieces. `text/pieces.py` decides where the cuts fall.
"""

from itertools import pairwise

from spacy.tokens import Doc
from thinc.types import Floats2d

from ..layers.bridge import Embedder, check_listeners
from ..layers.options import reach_of
from ..text.pieces import PIECE_CHARACTERS, Pieces
from .batching import characters_in


def predict_in_pieces(model: Embedder, docs: list[Doc]) -> list[Floats2d]:
    """As `model.predict`, but its inner layers never hold the vectors of a whole long Doc.

    A Doc is cut only if every layer has declared that it reads no further than a passage.
    """
    check_listeners(model, docs)
    is_long = [characters_in(doc) > PIECE_CHARACTERS for doc in docs]
    if not any(is_long) or reach_of(model) == "doc":
        return model.predict(docs)
    short = iter(model.predict([doc for doc, long in zip(docs, is_long, strict=True) if not long]))
    return [
        _predict_long(model, doc) if long else next(short)
        for doc, long in zip(docs, is_long, strict=True)
    ]


def _predict_long(model: Embedder, doc: Doc) -> Floats2d:
    pieces = Pieces(doc)
    if len(pieces) == 1:
        return model.predict([doc])[0]
    outputs = model.ops.alloc2f(len(doc), model.get_dim("nO"), zeros=False)
    for number, (start, end) in enumerate(pairwise(pieces.edges)):
        outputs[start:end] = model.predict([pieces.doc(number)])[0]
    return outputs
