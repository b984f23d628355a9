"""`spacy-ctxemb.Window.v1`: each word with its neighbours, through one hidden layer or more."""

from dataclasses import dataclass
from functools import partial

from thinc.api import Model
from torch import Tensor

from ...errors import check_choice, check_rates, check_sizes
from ...nn.convolution import ACTIVATIONS
from ...nn.encode.window import WindowEncoder
from ...predict.packing import Indices
from ...text.sentences import Context, Splitter
from ..bridge import Embedder
from ..options import (
    declare,
    options_of,
)
from ..shim import TorchShim, module_of
from .encoding import EncoderOptions, encode_sentences, init_encoder


@dataclass(kw_only=True)
class WindowOptions(EncoderOptions):
    """The settings of `build_window`."""

    dropout: float | None


def build_window(
    embed: Embedder,
    *,
    width: int = 300,
    window: int = 5,
    depth: int = 1,
    reproject: int | None = None,
    activation: str = "hardtanh",
    dropout: float | None = None,
    context: str = "sentences",
    splitter: Splitter | None = None,
) -> Embedder:
    """Build a convolutional encoder, as in the window network of Collobert et al. (2011).

    window: the words that a layer reads at once.
    dropout: None follows `[training] dropout`.
    """
    shape = {"width": width, "window": window, "depth": depth, "reproject": reproject}
    check_sizes(**shape)
    check_choice("activation", activation, ACTIVATIONS)
    check_rates(dropout=dropout)
    options = WindowOptions(
        shape={**shape, "activation": activation},
        dropout=dropout,
        context=Context(context, splitter),
    )
    return Model(
        "ctxemb_window",
        partial(encode_sentences, encode=_encode),
        init=init_encoder,
        dims={"nO": width},
        attrs=declare(options, dropout_rate=0.0),
        layers=[embed],
        refs={"embed": embed},
        shims=[TorchShim(WindowEncoder)],
    )


def _encode(model: Embedder, vectors: Tensor, lengths: Indices, is_train: bool) -> Tensor:
    dropout = options_of(model, WindowOptions).dropout
    dropout = model.attrs["dropout_rate"] or 0.0 if dropout is None else dropout
    return module_of(model, WindowEncoder).forward(vectors, lengths, dropout * is_train)
