"""Shared code for the layers whose module maps a list of words to their vectors."""

from collections.abc import Callable
from typing import Any

from spacy.tokens import Doc

from ...predict.packing import Indices
from ..bridge import Embedder, Output, gradients, no_backprop, take_rows, words_to_output, zeros_for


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
