"""`spacy-ctxemb.CharCNN.v1`: a trained vector from each token's spelling."""

from typing import Any

import torch
from spacy.tokens import Doc
from thinc.api import Model

from ..errors import CtxembError
from ..nn.char_cnn import CharCNN
from ..sentences import distinct_words, word_rows
from .bridge import Embedder, Output, hand_over, no_backprop, spread_rows, zeros_for
from .checks import check_sizes
from .shim import TorchShim, module_of, shim_of


def build_char_cnn(
    *,
    width: int = 64,
    char_width: int = 16,
    windows: list[int] = [2, 3, 4],  # noqa: B006  (spaCy writes defaults into configs.)
    filters: list[int] = [32, 48, 48],  # noqa: B006
    highway_layers: int = 1,
    max_bytes: int = 50,
) -> Embedder:
    """windows, filters: the width and the number of filters of each convolution."""
    if not windows or len(windows) != len(filters):
        raise CtxembError(
            f"CharCNN needs a number of filters for each window: {windows}, {filters}."
        )
    check_sizes(width=width, char_width=char_width, max_bytes=max_bytes)
    check_sizes(windows=min(windows), filters=min(filters))
    spec = {
        "width": width,
        "char_width": char_width,
        "windows": list(windows),
        "filters": list(filters),
        "highway_layers": highway_layers,
        "max_bytes": max_bytes,
    }
    return Model(
        "ctxemb_char_cnn",
        forward,
        init=init,
        dims={"nO": width},
        attrs={"spec": spec},
        shims=[TorchShim(CharCNN)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    module, (words, which) = module_of(model), distinct_words(docs)
    if not words:
        return zeros_for(model, docs), no_backprop
    with torch.set_grad_enabled(is_train):
        vectors = module(words)
        vectors = vectors.index_select(0, torch.as_tensor(which, device=vectors.device))
        return hand_over(model, docs, spread_rows(vectors, word_rows(docs), docs))


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    if not shim_of(model).is_built:
        shim_of(model).create(**model.attrs["spec"])
