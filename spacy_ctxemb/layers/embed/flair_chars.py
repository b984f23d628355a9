"""`spacy-ctxemb.FlairChars.v1`: the character BiLSTM of an imported Flair tagger."""

from dataclasses import dataclass

from spacy.tokens import Doc
from thinc.api import Model

from ...nn.embed.flair_words import FlairCharLSTM
from ...text.sentences import Context, Splitter, distinct_words
from ..bridge import Embedder, Output
from ..shim import TorchShim, module_of
from .word_level import embed_distinct, init_imported


@dataclass(frozen=True)
class FlairCharsOptions:
    misplace_repeats: bool
    context: Context


def build_flair_chars(
    *, misplace_repeats: bool = True, context: str = "sentences", splitter: Splitter | None = None
) -> Embedder:
    """misplace_repeats: give a repeated word another's vector, as Flair did in training."""
    return Model(
        "ctxemb_flair_chars",
        forward,
        init=init_imported,
        dims={"nO": None},
        attrs={"options": FlairCharsOptions(misplace_repeats, Context(context, splitter))},
        shims=[TorchShim(FlairCharLSTM)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    options, (words, which) = model.attrs["options"], distinct_words(docs)
    if words and options.misplace_repeats:
        which = module_of(model).misplaced(words, which, options.context.cut(docs).lengths)
    return embed_distinct(model, docs, is_train, words, which)
