"""`FlairWords.v1` and `FlairChars.v1`: the word-level embedders of an imported Flair tagger."""

from dataclasses import dataclass
from typing import Any

from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError
from ...predict.flair_words import FlairCharLSTM, FlairWordTable, misplace_repeats
from ...text.sentences import Context, Splitter, distinct_words
from ..bridge import Embedder, Output, embed_distinct
from ..options import ContextOptions, LayerOptions, declare, find_options
from ..shim import TorchShim, network_of, shim_of


@dataclass(kw_only=True)
class FlairCharsOptions(ContextOptions):
    """The settings of `build_flair_chars`."""

    misplace_repeats: bool


def build_flair_words(*, fine_tune: bool = False) -> Embedder:
    """Build Flair's word table. Its weights come from `ctxemb import flair-tagger`.

    It looks for a word as it is, in lower case, with # for digits, and with 0 for digits.
    """
    shim = TorchShim(
        "embed.flair_words.FlairWordTable", predict=FlairWordTable, trainable=fine_tune
    )
    return _build("ctxemb_flair_words", LayerOptions(reach="word"), shim)


def build_flair_chars(
    *, misplace_repeats: bool = True, context: str = "sentences", splitter: Splitter | None = None
) -> Embedder:
    """Build Flair's BiLSTM over characters. Its weights come from `ctxemb import flair-tagger`.

    misplace_repeats: give a repeated word another's vector, as Flair did in training.
    """
    shim = TorchShim("embed.flair_words.FlairCharLSTM", predict=FlairCharLSTM)
    options = FlairCharsOptions(
        misplace_repeats=misplace_repeats, context=Context(context, splitter)
    )
    return _build("ctxemb_flair_chars", options, shim)


def _build(name: str, options: LayerOptions, shim: TorchShim) -> Embedder:
    return Model(name, forward, init=init, dims={"nO": None}, attrs=declare(options), shims=[shim])


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Embed each distinct word once."""
    network = network_of(model, is_train and shim_of(model).trainable)
    options, (words, which) = find_options(model, FlairCharsOptions), distinct_words(docs)
    if words and options and options.misplace_repeats:
        which = misplace_repeats(network.encode, words, which, options.context.cut(docs).lengths)
    return embed_distinct(model, network, docs, is_train, words, which)


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Set the width, which the imported weights decide."""
    if not shim_of(model).is_built:
        raise CtxembError(
            f"The layer {model.name} gets its weights only from `ctxemb import flair-tagger`. To "
            "train such a pipeline further, use `ctxemb init-config --base PIPELINE --continue`."
        )
    model.set_dim("nO", network_of(model, is_train=False).width)
