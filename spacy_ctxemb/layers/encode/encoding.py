"""Shared code for the layers that encode an embedder's vectors, sentence by sentence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ...errors import check_sizes
from ...predict.packing import Indices
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    empty_output,
    gradients,
    initialize_child,
    select_rows,
    words_to_output,
)
from ..options import ContextOptions, options_of
from ..shim import require_weights, shim_of

# Takes the model, the words' vectors, the sentences' lengths and is_train. Gives (words, nO).
Encode = Callable[[Embedder, Any, Indices, bool], Any]


@dataclass(kw_only=True)
class EncoderOptions(ContextOptions):
    """An encoder's settings. shape: the arguments that build its module, besides `input_size`."""

    shape: dict[str, Any]


def encode_sentences(model: Embedder, docs: list[Doc], is_train: bool, encode: Encode) -> Output:
    """An encoder's `forward`: embed the Docs, and let `encode` read the words of each sentence."""
    require_weights(model)
    if not any(map(len, docs)):
        return empty_output(model, docs)
    embedded = ChildVectors(model, model.layers[0], docs, is_train)
    sequences = options_of(model, EncoderOptions).context.cut(docs)
    if not len(sequences.rows):
        return words_to_output(model, docs, np.zeros((0, model.get_dim("nO")), "f"), [embedded])
    with gradients(is_train):
        vectors = select_rows(embedded.vectors, sequences.rows)
        vectors = encode(model, vectors, sequences.lengths, is_train)
        return words_to_output(model, docs, vectors, [embedded])


def init_encoder(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """An encoder's `init`: initialise the embedder, and build the module for its width."""
    width, shim = initialize_child(model.layers[0], X), shim_of(model)
    check_sizes(**{f"The width of the layer under {model.name}": width})
    if not shim.is_built:
        shim.create(input_size=width, **options_of(model, EncoderOptions).shape)
