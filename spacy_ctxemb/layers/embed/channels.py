"""`spacy-ctxemb.Channels.v1`: several embedders as views of one text, for one set of filters."""

from typing import Any

from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError
from ...text.sentences import word_rows
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    gradients,
    initialize_child,
    no_backprop,
    select_rows,
    words_to_output,
    zeros_for,
)
from ..options import LayerOptions, declare


def build_channels(*layers: Embedder) -> Embedder:
    """Build an embedder that adds up the vectors of `layers`, which all have one width.

    Kim (2014) applies a filter to each channel and adds the results. That is the same as one filter
    on their sum.
    """
    if not layers:
        raise CtxembError("Channels needs at least one layer, as a [....*.name] block.")
    return Model(
        "ctxemb_channels",
        forward,
        init=init,
        dims={"nO": None},
        attrs=declare(LayerOptions(reach="word")),
        layers=list(layers),
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Add the layers' vectors."""
    if not any(map(len, docs)):
        return zeros_for(model, docs), no_backprop
    children = [ChildVectors(model, layer, docs, is_train) for layer in model.layers]
    with gradients(is_train):
        total: Any = sum(child.vectors for child in children)
        return words_to_output(model, docs, select_rows(total, word_rows(docs)), children)


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Initialise the layers, and check that their widths agree."""
    widths = [initialize_child(layer, X) for layer in model.layers]
    if len(set(widths)) > 1:
        raise CtxembError(
            f"Channels share their filters, so they need one width, not {widths}. With Stacked, "
            "each has weights of its own."
        )
    model.set_dim("nO", widths[0])
