"""`spacy-ctxemb.Window.v1`: each word with its neighbours, through one hidden layer or more."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from thinc.api import Model

from ...errors import check_choice, check_rates, check_sizes
from ...predict.convolution import ACTIVATIONS, WindowEncoder
from ...predict.packing import Indices
from ...text.sentences import Context, Splitter
from ..bridge import Embedder
from ..options import declare, options_of
from ..shim import TorchShim, network_of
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
        shims=[TorchShim("encode.window.WindowEncoder", predict=WindowEncoder)],
    )


def _encode(model: Embedder, vectors: Any, lengths: Indices, is_train: bool) -> Any:
    if (dropout := options_of(model, WindowOptions).dropout) is None:
        dropout = model.attrs["dropout_rate"] or 0.0
    return network_of(model, is_train)(vectors, lengths, dropout if is_train else 0.0)
