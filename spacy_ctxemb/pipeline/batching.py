"""Running a model on batches that are bounded by their text, with long Docs cut into pieces.

These are not a transformer's word pieces. `text/pieces.py` decides where the cuts fall.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

from spacy.tokens import Doc
from spacy.training import Example
from thinc.types import Floats2d

from ..layers.bridge import Embedder, check_listeners
from ..layers.options import reach_of
from ..layers.shim import device_name, is_on_gpu
from ..predict.gpu_memory import batch_scale, in_halves
from ..predict.packing import up_to
from ..text.pieces import PIECE_CHARACTERS, Pieces

# On a CPU, this keeps the language model's steps wide, and its vectors within tens of megabytes.
_BATCH_CHARACTERS = 40_000
_SAMPLE_TOKENS = 3000


def process_in_batches(
    component: Any, docs: Iterable[Doc], batch_size: int, process: Callable[[list[Doc]], None]
) -> Iterator[Doc]:
    """The body of a component's `pipe`, with spaCy's error handling."""
    stream, characters = iter(docs), _BATCH_CHARACTERS * batch_scale(device_name(component.model))
    while batch := list(islice(up_to(stream, characters, characters_in), batch_size)):
        try:
            if is_on_gpu(component.model):
                parts = in_halves(lambda part: process(batch[part]), slice(0, len(batch)))
                if len(parts) > 1:  # The next batches are of the size that has fitted.
                    characters = max(sum(map(characters_in, batch)) // len(parts), 1)
            else:
                process(batch)
        except Exception as error:
            component.get_error_handler()(component.name, component, batch, error)
        else:
            yield from batch


def characters_in(doc: Doc) -> int:
    """The length of a Doc's text up to its last token, without building `doc.text`."""
    if not len(doc):
        return 0
    last = doc[-1]
    return last.idx + len(last)


def sample_docs(examples: Iterable[Example]) -> list[Doc]:
    """Enough Docs for a layer to take statistics from."""
    return list(up_to((example.predicted for example in examples), _SAMPLE_TOKENS))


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
