"""Shared code for the layers whose module maps a list of words to their vectors."""

from collections.abc import Callable
from typing import Any

from spacy.tokens import Doc

from ...errors import CtxembError
from ...predict.packing import Indices
from ..bridge import Embedder, Output, gradients, no_backprop, take_rows, words_to_output, zeros_for
from ..shim import module_of, shim_of


def embed_distinct(
    model: Embedder,
    network: Callable[[list[str]], Any],
    docs: list[Doc],
    is_train: bool,
    words: list[str],
    which: Indices,
) -> Output:
    """Let the network embed each of `words` once. which: the one that each word of the Docs is."""
    if not words:
        return zeros_for(model, docs), no_backprop
    with gradients(is_train):
        return words_to_output(model, docs, take_rows(network(words), which))


def init_imported(
    model: Embedder,
    X: list[Doc] | None = None,
    Y: Any = None,
    *,
    kind: type[Any],
) -> None:
    """Set the width of a layer whose module, of the class `kind`, only an importer can give it."""
    if not shim_of(model).is_built:
        raise CtxembError(
            f"The layer {model.name} gets its weights only from `ctxemb import flair-tagger`. To "
            "train such a pipeline further, use `ctxemb init-config --base PIPELINE --continue`."
        )
    model.set_dim("nO", module_of(model, kind).width)
