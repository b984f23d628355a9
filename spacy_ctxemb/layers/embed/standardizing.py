"""Centring and scaling a layer's columns, by its params `mean` and `scale`."""

from typing import Any

import numpy as np
from spacy.tokens import Doc

from ...errors import CtxembError, warn
from ...text.sentences import word_rows, word_texts
from ..bridge import Embedder, Vectors, as_tensor, on_host

# This leaves standardised columns about as large as those of common word vectors.
_SPREAD = 0.5
# Without examples, `nlp.initialize` makes up a Doc of three words.
_LEAST_WORDS = 4


def standardize(model: Embedder, vectors: Vectors) -> Vectors:
    """Centre and scale (words, width) in place, if the layer's columns have been measured."""
    if not model.has_param("mean"):
        return vectors
    convert: Any = on_host if isinstance(vectors, np.ndarray) else as_tensor
    vectors -= convert(model.get_param("mean"))
    vectors *= convert(model.get_param("scale"))
    return vectors


def measure_columns_if_possible(model: Embedder, docs: list[Doc]) -> None:
    """As `measure_columns`, but a sample that is too small gives a warning."""
    if len(set(word_texts(docs))) >= _LEAST_WORDS:
        measure_columns(model, docs)
    else:
        warn(
            "The language model's columns cannot be standardised without sample text, so the "
            "model learns slowly. Pass the training examples: nlp.initialize(lambda: examples)."
        )


def measure_columns(model: Embedder, docs: list[Doc]) -> None:
    """Set the params `mean` and `scale` from the layer's output for a sample of Docs.

    A language model's units sit far from zero, and dropout would turn that offset into noise.
    """
    if model.has_param("mean"):
        return
    if len(set(word_texts(docs))) < 2:
        raise CtxembError(
            "standardize = true needs sample text: initialise with training examples."
        )
    xp = model.ops.xp
    vectors = xp.concatenate(model.predict(docs))[xp.asarray(word_rows(docs))]
    variances = vectors.var(axis=0, keepdims=True)
    # The mean variance keeps a column that hardly moves in the sample from being blown up.
    model.set_param("scale", _SPREAD / (variances + variances.mean() + 1e-12) ** 0.5)
    model.set_param("mean", vectors.mean(axis=0, keepdims=True))
