"""What the layers share whose module maps a list of words to their vectors."""

from typing import Any

import torch
from spacy.tokens import Doc

from ...errors import CtxembError
from ...nn.embed.flair_words import FlairCharLSTM, FlairWordTable
from ...runtime.packing import Indices
from ...text.sentences import word_rows
from ..bridge import Embedder, Output, no_backprop, spread_rows, to_output, zeros_for
from ..shim import module_of, shim_of


def embed_distinct(
    model: Embedder, docs: list[Doc], is_train: bool, words: list[str], which: Indices
) -> Output:
    """The module reads each of `words` once. which: the one for each word of the Docs."""
    module = module_of(model, torch.nn.Module)
    if not words:
        return zeros_for(model, docs), no_backprop
    with torch.set_grad_enabled(is_train):
        vectors = module(words)
        vectors = vectors.index_select(0, torch.as_tensor(which, device=vectors.device))
        return to_output(model, docs, spread_rows(vectors, word_rows(docs), docs))


def init_imported(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    if not shim_of(model).is_built:
        raise CtxembError(
            f"The layer {model.name} gets its weights only from `ctxemb import flair-tagger`. To "
            "train such a pipeline further, use `ctxemb init-config --base PIPELINE --continue`."
        )
    is_table = shim_of(model).build is FlairWordTable
    model.set_dim("nO", module_of(model, FlairWordTable if is_table else FlairCharLSTM).width)
