"""`spacy-ctxemb.BiDAF.v1`: the model of `ctxemb_qa`.

Its output is each word's features. The component then has it read each context beside its question.
"""

from dataclasses import dataclass

from ...errors import check_rates, check_sizes
from ...text.sentences import Context
from ..bridge import Embedder
from ..embed.transformer import read_whole_docs
from ..encode.encoding import EncoderOptions
from .text_pair import MATCHES
from .word_features import make_feature_model

# Every window of the context is read beside the whole question.
MOST_QUESTION_WORDS = 1000


@dataclass(kw_only=True)
class BiDAFOptions(EncoderOptions):
    """The settings of `build_bidaf`."""

    window: int
    dropout: float


def build_bidaf(
    tok2vec: Embedder, *, width: int = 128, window: int = 400, dropout: float = 0.2
) -> Embedder:
    """Build a reader of questions and contexts. A transformer below it reads both together.

    window: the most words of a context that attend to each other. Longer ones get several windows.
    """
    check_sizes(**{"Half of `width`": width // 2}, window=window)
    check_rates(dropout=dropout)
    read_whole_docs(tok2vec)
    options = BiDAFOptions(
        shape={"width": width, "matches": MATCHES},
        window=window,
        dropout=dropout,
        context=Context(),
    )
    return make_feature_model("ctxemb_bidaf", tok2vec, options, "heads.bidaf.BiDAF", width)
