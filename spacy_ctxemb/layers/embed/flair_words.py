"""`spacy-ctxemb.FlairWords.v1`: the word table of an imported Flair tagger."""

from functools import partial

from spacy.tokens import Doc
from thinc.api import Model

from ...nn.embed.flair_words import FlairWordTable
from ...text.sentences import distinct_words
from ..bridge import Embedder, Output
from ..options import (
    LayerOptions,
    declare,
)
from ..shim import TorchShim, module_of
from .word_level import embed_distinct, init_imported


def build_flair_words(*, fine_tune: bool = False) -> Embedder:
    """Build the layer. Its weights come from `ctxemb import flair-tagger`.

    It looks for a word as it is, in lower case, with # for digits, and with 0 for digits.
    """
    return Model(
        "ctxemb_flair_words",
        forward,
        init=partial(init_imported, kind=FlairWordTable),
        dims={"nO": None},
        attrs=declare(LayerOptions(reach="word")),
        shims=[TorchShim(FlairWordTable, trainable=fine_tune)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Look each distinct word up once."""
    return embed_distinct(
        model, module_of(model, FlairWordTable), docs, is_train, *distinct_words(docs)
    )
