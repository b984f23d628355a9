"""The models that read two texts: `TextPair.v1` classifies them, and `BiDAF.v1` finds answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.attrs import LOWER, ORTH
from spacy.tokens import Doc

from ...errors import CtxembError, check_rates, check_sizes
from ...predict.packing import Floats, Indices
from ...text.pairs import pair_lengths
from ...text.sentences import Context, distinct_words
from ..bridge import Embedder
from ..embed.transformer import read_whole_docs
from ..encode.encoding import EncoderOptions
from ..shim import TorchShim
from .classifier import Classifier, ClassifierOptions, make_classifier
from .pooling import beside
from .word_features import make_feature_model
from .word_reader import WordReader

# Each word is compared with every word of the other text, so the cost grows with their product.
MOST_WORDS = 5000
MATCHES = 4
# Words that agree in this many first letters are mostly forms of one word.
_STEM_LETTERS = 5
# Every window of the context is read beside the whole question.
MOST_QUESTION_WORDS = 1000


@dataclass
class TextPairOptions(ClassifierOptions):
    """The settings of `build_text_pair`."""

    dropout: float
    reads_in_pieces = False

    def logits(self, network: Any, words: WordReader) -> list[Any]:
        """Those of ESIM. An empty Doc gets the biases."""
        lengths = pair_lengths(words.docs)
        if lengths.max() > MOST_WORDS:
            raise CtxembError(
                f"A text of this pair has {lengths.max():,} words, and {MOST_WORDS:,} are the "
                "most. Compare passages of it instead."
            )
        logits = network.output.bias.expand(len(lengths), -1)
        if not len(filled := np.flatnonzero(words.lengths)):
            return [logits]
        vectors = words.read(range(len(words.rows)))
        matches = beside(vectors, word_matches(words.docs, lengths))
        found = network(vectors, matches, lengths[filled], self.dropout if words.is_train else 0.0)
        return [logits.index_copy(0, beside(found, filled), found)]


def build_text_pair(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    width: int = 256,
    dropout: float = 0.3,
    nO: int | None = None,
) -> Classifier:
    """Build ESIM, for Docs from `spacy_ctxemb.pair`. A transformer below it reads both together.

    tok2vec: encodes the words of both texts. width: of the layers that compare and compose them.
    """
    check_sizes(**{"Half of `width`": width // 2})
    check_rates(dropout=dropout)
    read_whole_docs(tok2vec)
    shape = {"width": width, "matches": MATCHES}
    options = TextPairOptions(dropout, exclusive_classes=exclusive_classes, shape=shape)
    return make_classifier("ctxemb_text_pair", tok2vec, options, TorchShim("heads.esim.ESIM"), nO)


def word_matches(docs: Sequence[Doc], lengths: Indices) -> Floats:
    """(words, MATCHES): the other text has the word itself, in any case, or in another form.

    A model that has seen only thousands of pairs cannot learn from its vectors alone that a rare
    name is the same name. These features say so (Chen et al. 2017, "Reading Wikipedia").
    The last column is that last kind of match, divided by the word's count in its own text, so
    that it is small for "the". lengths: (Docs, 2), as from `pair_lengths`.
    """
    texts = np.repeat(np.arange(lengths.size), lengths.ravel())
    lowered, which = distinct_words(docs, LOWER)
    stems = np.unique([word[:_STEM_LETTERS] for word in lowered], return_inverse=True)[1][which]
    columns = []
    for words in (distinct_words(docs, ORTH)[1], which, stems):
        # A pair's texts have the numbers 2n and 2n + 1.
        keys = words * lengths.size + texts
        columns.append(np.isin(keys ^ 1, keys))
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([*columns, columns[-1] / counts[places]], axis=1).astype(np.float32)


@dataclass(kw_only=True)
class BiDAFOptions(EncoderOptions):
    """The settings of `build_bidaf`."""

    window: int
    dropout: float


def build_bidaf(
    tok2vec: Embedder, *, width: int = 128, window: int = 400, dropout: float = 0.2
) -> Embedder:
    """Build a reader of questions and contexts. A transformer below it reads both together.

    Its output is each word's features. The component has it read each context beside its question.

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
