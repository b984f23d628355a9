"""`spacy-ctxemb.Stacked.v1`: several embedders side by side."""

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
    gradients,
    initialize_child,
    no_backprop,
    select_rows,
    spread_rows,
    to_output,
    zeros_for,
)
from ..options import LayerOptions, declare
from ..shim import TorchShim, network_of, shim_of


def build_stacked(*layers: Embedder, width: int | None = None) -> Embedder:
    """Build an embedder that concatenates `layers`. With `width`, a trained linear map follows."""
    if not layers:
        raise CtxembError("Stacked needs at least one layer, as a [....*.name] block.")
    check_sizes(width=width)
    return Model(
        "ctxemb_stacked",
        forward,
        init=init,
        dims={"nO": width},
        attrs=declare(LayerOptions(reach="word")),
        layers=list(layers),
        shims=[TorchShim("matmul.Linear", predict=PackedLinear.of)] if width else [],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Set the layers' vectors side by side."""
    if not any(map(len, docs)):
        return zeros_for(model, docs), no_backprop
    children = [ChildVectors(model, layer, docs, is_train) for layer in model.layers]
    rows = word_rows(docs)
    with gradients(is_train):
        vectors = select_rows(concatenate([child.vectors for child in children], axis=1), rows)
        if model.shims:
            vectors = network_of(model, is_train)(vectors)
        return to_output(model, docs, spread_rows(vectors, rows, docs), children)


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Initialise the layers, and the linear map if there is one."""
    total = sum(initialize_child(layer, X) for layer in model.layers)
    if not model.shims:
        model.set_dim("nO", total)
    elif not shim_of(model).is_built:
        check_sizes(**{"The width of the stacked layers": total})
        shim_of(model).create(in_features=total, out_features=model.get_dim("nO"))
