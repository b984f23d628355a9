"""`spacy-ctxemb.SentenceNetwork.v1`: the model of `ctxemb_srl`.

Its output is each word's convolution. The component has it add the rest for each predicate.
"""

from dataclasses import dataclass
from typing import Any

from spacy.tokens import Doc

from ...errors import CtxembError, check_rates, check_sizes
from ...predict.packing import Indices
from ...text.sentences import Context, Splitter
from ..bridge import Embedder
from ..encode.encoding import EncoderOptions, init_encoder
from ..options import options_of
from ..shim import network_of
from .word_features import make_feature_model


@dataclass(kw_only=True)
class SentenceNetworkOptions(EncoderOptions):
    """The settings of `build_sentence_network`. The component adds the tags to `shape`."""

    words_each_side: int
    dropout: float


def build_sentence_network(
    tok2vec: Embedder,
    *,
    filters: int = 300,
    window: int = 3,
    hidden_size: int = 300,
    word_clip: int = 3,
    predicate_clip: int = 12,
    reach: int = 150,
    dropout: float = 0.2,
    context: str = "sentences",
    splitter: Splitter | None = None,
) -> Embedder:
    """Build the sentence network of Collobert et al. (2011), which labels a predicate's arguments.

    word_clip, predicate_clip: the distances past which all are alike.
    reach: the most words read on either side of a predicate, which keeps the time linear.
    """
    shape = {"filters": filters, "window": window, "hidden_size": hidden_size}
    shape |= {"word_clip": word_clip, "predicate_clip": predicate_clip}
    check_sizes(reach=reach, **shape)
    check_sizes(**{"A quarter of `filters`": filters // 4})
    check_rates(dropout=dropout)
    options = SentenceNetworkOptions(
        shape=shape, words_each_side=reach, dropout=dropout, context=Context(context, splitter)
    )
    name, module = "ctxemb_sentence_network", "heads.sentence_network.SentenceNetwork"
    return make_feature_model(name, tok2vec, options, module, filters, init, _convolve)


def _convolve(model: Embedder, vectors: Any, lengths: Indices, is_train: bool) -> Any:
    return network_of(model, is_train).convolve(vectors, lengths)


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the module for the tags that the component has set."""
    if "tags" not in options_of(model, SentenceNetworkOptions).shape:
        raise CtxembError("SentenceNetwork has no roles. It is the model of ctxemb_srl.")
    init_encoder(model, X)
