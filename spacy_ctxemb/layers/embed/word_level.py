"""Shared code for the layers whose module maps a list of words to their vectors."""

from typing import Any

import torch
from spacy.tokens import Doc

from ...errors import CtxembError
from ...nn.embed.flair_words import FlairCharLSTM, FlairWordTable
from ...predict.packing import Indices
from ...text.sentences import word_rows
from ..bridge import Embedder, Output, no_backprop, spread_rows, to_output, zeros_for
from ..shim import module_of, shim_of


def embed_distinct(
    model: Embedder,
    module: torch.nn.Module,
    docs: list[Doc],
    is_train: bool,
    words: list[str],
    which: Indices,
) -> Output:
    """Let the module embed each of `words` once. which: the one that each word of the Docs is."""
    if not words:
        return zeros_for(model, docs), no_backprop
    with torch.set_grad_enabled(is_train):
        vectors = module(words)
        vectors = vectors.index_select(0, torch.as_tensor(which, device=vectors.device))
        return to_output(model, docs, spread_rows(vectors, word_rows(docs), docs))


def init_imported(
    model: Embedder,
    X: list[Doc] | None = None,
    Y: Any = None,
    *,
    kind: type[FlairWordTable | FlairCharLSTM],
) -> None:
    """Set the width of a layer whose module, of the class `kind`, only an importer can give it."""
    if not shim_of(model).is_built:
        raise CtxembError(
            f"The layer {model.name} gets its weights only from `ctxemb import flair-tagger`. To "
            "train such a pipeline further, use `ctxemb init-config --base PIPELINE --continue`."
        )
    model.set_dim("nO", module_of(model, kind).width)
