"""Shared code for the layers that encode an embedder's vectors, sentence by sentence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from spacy.tokens import Doc
from torch import Tensor

from ...errors import check_sizes
from ...predict.packing import Indices
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    initialize_child,
    no_backprop,
    select_rows,
    spread_rows,
    to_output,
    zeros_for,
)
from ..options import (
    ContextOptions,
    options_of,
)
from ..shim import require_weights, shim_of

# Takes the model, the words' vectors, the sentences' lengths and is_train. Gives (words, nO).
Encode = Callable[[Embedder, Tensor, Indices, bool], Tensor]


@dataclass(kw_only=True)
class EncoderOptions(ContextOptions):
    """An encoder's settings. shape: the arguments that build its module, besides `input_size`."""

    shape: dict[str, Any]


def encode_sentences(model: Embedder, docs: list[Doc], is_train: bool, encode: Encode) -> Output:
    """An encoder's `forward`: embed the Docs, and let `encode` read the words of each sentence."""
    require_weights(model)
    if not any(map(len, docs)):
        return zeros_for(model, docs), no_backprop
    embedded = ChildVectors(model, model.layers[0], docs, is_train)
    sequences = options_of(model, EncoderOptions).context.cut(docs)
    with torch.set_grad_enabled(is_train):
        vectors = select_rows(embedded.tensor, sequences.rows)
        if len(vectors):
            vectors = encode(model, vectors, sequences.lengths, is_train)
        else:
            vectors = vectors.new_zeros(0, model.get_dim("nO"))
        return to_output(model, docs, spread_rows(vectors, sequences.rows, docs), [embedded])


def init_encoder(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """An encoder's `init`: initialise the embedder, and build the module for its width."""
    width, shim = initialize_child(model.layers[0], X), shim_of(model)
    check_sizes(**{f"The width of the layer under {model.name}": width})
    if not shim.is_built:
        shim.create(input_size=width, **options_of(model, EncoderOptions).shape)
