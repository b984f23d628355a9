"""`spacy-ctxemb.CharCNN.v1`: a trained vector from each token's spelling."""

from typing import Any

from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError, check_sizes
from ...predict.char_cnn import CharCNN
from ...text.sentences import distinct_words
from ..bridge import Embedder, Output, embed_distinct
from ..options import LayerOptions, declare
from ..shim import TorchShim, network_of, shim_of


def build_char_cnn(
    *,
    width: int = 64,
    char_width: int = 16,
    windows: list[int] = [2, 3, 4],  # noqa: B006  (spaCy writes defaults into configs.)
    filters: list[int] = [32, 48, 48],  # noqa: B006
    highway_layers: int = 1,
    max_bytes: int = 50,
) -> Embedder:
    """Build an embedder that runs convolutions over the bytes of each word.

    windows, filters: the width and the number of filters of each convolution.
    """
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
        attrs=declare(LayerOptions(reach="word"), spec=spec),
        shims=[TorchShim("embed.char_cnn.CharCNN", predict=CharCNN)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Embed each distinct word once."""
    return embed_distinct(model, network_of(model, is_train), docs, is_train, *distinct_words(docs))


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the module, unless the layer has one."""
    if not shim_of(model).is_built:
        shim_of(model).create(**model.attrs["spec"])
