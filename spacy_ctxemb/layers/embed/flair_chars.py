"""`spacy-ctxemb.FlairChars.v1`: the character BiLSTM of an imported Flair tagger."""

from dataclasses import dataclass
from functools import partial

from spacy.tokens import Doc
from thinc.api import Model

from ...nn.embed.flair_words import FlairCharLSTM
from ...text.sentences import Context, Splitter, distinct_words
from ..bridge import Embedder, Output
from ..options import (
    ContextOptions,
    declare,
    options_of,
)
from ..shim import TorchShim, module_of
from .word_level import embed_distinct, init_imported


@dataclass(kw_only=True)
class FlairCharsOptions(ContextOptions):
    """The settings of `build_flair_chars`."""

    misplace_repeats: bool


def build_flair_chars(
    *, misplace_repeats: bool = True, context: str = "sentences", splitter: Splitter | None = None
) -> Embedder:
    """Build the layer. Its weights come from `ctxemb import flair-tagger`.

    misplace_repeats: give a repeated word another's vector, as Flair did in training.
    """
    return Model(
        "ctxemb_flair_chars",
        forward,
        init=partial(init_imported, kind=FlairCharLSTM),
        dims={"nO": None},
        attrs=declare(
            FlairCharsOptions(misplace_repeats=misplace_repeats, context=Context(context, splitter))
        ),
        shims=[TorchShim(FlairCharLSTM)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Embed each distinct word once."""
    options, (words, which) = options_of(model, FlairCharsOptions), distinct_words(docs)
    module = module_of(model, FlairCharLSTM)
    if words and options.misplace_repeats:
        which = module.misplaced(words, which, options.context.cut(docs).lengths)
    return embed_distinct(model, module, docs, is_train, words, which)
