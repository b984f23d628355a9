"""`Stacked.v1`, which sets several embedders side by side, and `Channels.v1`, which adds them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError, check_sizes
from ...predict.products import PackedLinear
from ...text.sentences import word_rows
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    concatenate,
    empty_output,
    gradients,
    initialize_child,
    select_rows,
    words_to_output,
)
from ..options import LayerOptions, declare
from ..shim import TorchShim, network_of, shim_of

# From the vectors of each layer to those of the whole.
Combine = Callable[[list[Any]], Any]


def build_stacked(*layers: Embedder, width: int | None = None) -> Embedder:
    """Build an embedder that concatenates `layers`. With `width`, a trained linear map follows."""
    check_sizes(width=width)
    return _build("Stacked", layers, partial(concatenate, axis=1), init, width)


def build_channels(*layers: Embedder) -> Embedder:
    """Build an embedder that adds up the vectors of `layers`, which all have one width.

    Kim (2014) applies a filter to each channel and adds the results. That is the same as one filter
    on their sum.
    """
    return _build("Channels", layers, sum, init_channels, width=None)


def _build(
    name: str, layers: Sequence[Embedder], combine: Combine, init: Any, width: int | None
) -> Embedder:
    if not layers:
        raise CtxembError(f"{name} needs at least one layer, as a [....*.name] block.")
    return Model(
        f"ctxemb_{name.lower()}",
        partial(forward, combine=combine),
        init=init,
        dims={"nO": width},
        attrs=declare(LayerOptions(reach="word")),
        layers=list(layers),
        shims=[TorchShim("matmul.Linear", predict=PackedLinear.of)] if width else [],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool, combine: Combine) -> Output:
    """Combine the layers' vectors."""
    if not any(map(len, docs)):
        return empty_output(model, docs)
    children = [ChildVectors(model, layer, docs, is_train) for layer in model.layers]
    with gradients(is_train):
        vectors = select_rows(combine([child.vectors for child in children]), word_rows(docs))
        if model.shims:
            vectors = network_of(model, is_train)(vectors)
        return words_to_output(model, docs, vectors, children)


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Initialise the layers, and the linear map if there is one."""
    total = sum(initialize_child(layer, X) for layer in model.layers)
    if not model.shims:
        model.set_dim("nO", total)
    elif not shim_of(model).is_built:
        check_sizes(**{"The width of the stacked layers": total})
        shim_of(model).create(in_features=total, out_features=model.get_dim("nO"))


def init_channels(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Initialise the layers, and check that their widths agree."""
    widths = [initialize_child(layer, X) for layer in model.layers]
    if len(set(widths)) > 1:
        raise CtxembError(
            f"Channels share their filters, so they need one width, not {widths}. With Stacked, "
            "each has weights of its own."
        )
    model.set_dim("nO", widths[0])
