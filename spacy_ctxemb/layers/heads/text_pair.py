"""`spacy-ctxemb.TextPair.v1`: a classifier's model for Docs that hold two texts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ...errors import CtxembError, check_rates, check_sizes
from ...nn.heads.esim import ESIM
from ...text.pairs import pair_lengths
from ..bridge import Embedder
from ..embed.transformer import read_whole_docs
from ..shim import module_of
from .classifier import Classifier, ClassifierOptions, make_classifier
from .word_matches import MATCHES, word_matches
from .word_reader import WordReader

# Each word is compared with every word of the other text, so the cost grows with their product.
MOST_WORDS = 5000


@dataclass(kw_only=True)
class TextPairOptions(ClassifierOptions):
    """The settings of `build_text_pair`."""

    width: int
    dropout: float
    reads_in_pieces: ClassVar[bool] = False

    def logits(self, model: Classifier, words: WordReader) -> Tensor:
        """The logits of the reader's Docs, as (1, Docs, labels). An empty Doc gets the biases."""
        module, lengths = module_of(model, ESIM), pair_lengths(words.docs)
        if lengths.max() > MOST_WORDS:
            raise CtxembError(
                f"A text of this pair has {lengths.max():,} words, and {MOST_WORDS:,} are the "
                "most. Compare passages of it instead."
            )
        logits: Tensor = module.output.bias.expand(len(lengths), -1)
        if not len(filled := np.flatnonzero(words.lengths)):
            return logits[None]
        vectors = words.read(range(len(words.rows)))
        matches = torch.as_tensor(word_matches(words.docs, lengths), device=vectors.device)
        found = module(vectors, matches, lengths[filled], self.dropout * words.is_train)
        return logits.index_copy(0, torch.as_tensor(filled, device=found.device), found)[None]

    def spec(self) -> dict[str, Any]:
        """The arguments of the torch module, besides `inputs` and `labels`."""
        return {"width": self.width, "matches": MATCHES}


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
    options = TextPairOptions(exclusive_classes=exclusive_classes, width=width, dropout=dropout)
    return make_classifier("ctxemb_text_pair", tok2vec, options, ESIM, nO)
