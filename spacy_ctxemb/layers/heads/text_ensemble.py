"""`spacy-ctxemb.TextEnsemble.v1`: three small text classifiers that vote.

Convolutions find telling phrases, the mean vector learns most from few examples, and n-grams learn
the words of a field that the vectors do not know. Each has its own loss, so none can leave the
work to the member that memorises the training texts first.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from spacy.attrs import LOWER
from torch import Tensor
from torch.nn import functional

from ...errors import check_rates, check_sizes
from ...nn.heads.text_ensemble import NgramMember, TextEnsemble
from ...predict.packing import Indices
from ...text.sentences import token_attribute
from ..bridge import Embedder
from ..shim import module_of
from .classifier import Classifier, ClassifierOptions, make_classifier
from .convolving import Convolver, Filters
from .pooling import Pooling, max_pooling
from .text_mean import MeanVectors
from .word_reader import WordReader

# Saved models depend on this odd number, which mixes the hashes of two words into one.
_PAIR_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(kw_only=True)
class TextEnsembleOptions(ClassifierOptions):
    """The settings of `build_text_ensemble`."""

    filters: Filters
    reproject: int
    buckets: int
    dropout: float
    members: ClassVar[tuple[str, ...]] = ("convolutions", "mean", "ngrams")

    def logits(self, model: Classifier, words: WordReader) -> Tensor:
        """The logits of the reader's Docs, as (3, Docs, labels)."""
        module, rate = module_of(model, TextEnsemble), model.attrs["dropout_rate"] or 0.0
        convolver, averager = Convolver(module.cnn, self.filters, words), MeanVectors(words)
        for piece in words.pieces:
            around = convolver.words_around(piece)
            vectors = words.read(around)
            averager.add(piece, vectors[piece.start - around.start : piece.stop - around.start])
            narrow = functional.dropout(module.projection(vectors), rate, words.is_train)
            convolver.add(piece, narrow, around.start)
        means, dropout = averager.result(), self.dropout if words.is_train else 0.0
        has_words = torch.as_tensor(words.lengths > 0, device=means.device)
        if words.is_train:
            module.mean.observe(means[has_words])
        # A text without words counts as an average one, and so is evidence for no label.
        means = means.where(has_words[:, None], module.mean.centre)
        return torch.stack(
            [
                module.cnn.output(functional.dropout(convolver.pooled(), dropout)),
                module.mean(means, dropout),
                ngram_logits(module.ngrams, words),
            ]
        )

    def spec(self) -> dict[str, Any]:
        """The arguments of the torch module, besides `inputs` and `labels`."""
        return {"reproject": self.reproject, "buckets": self.buckets, **self.filters.spec()}


def ngram_logits(member: NgramMember, words: WordReader) -> Tensor:
    """The logits that the words and pairs of words give the reader's Docs, as (Docs, labels)."""
    docs = len(words.docs)
    buckets, starts, _ = hash_ngrams(words, len(member.table))
    owners = np.repeat(np.arange(docs), words.lengths)[starts]
    distinct = np.divmod(np.unique(buckets * docs + owners), docs)
    rows, owners_of_rows = (torch.as_tensor(a, device=member.table.device) for a in distinct)
    return member.forward(rows, owners_of_rows, docs)


def hash_ngrams(words: WordReader, buckets: int) -> tuple[Indices, Indices, Indices]:
    """The bucket, the first word and the length of each word and pair of words, in lower case."""
    keys = token_attribute(words.docs, LOWER)[words.rows]
    places = np.arange(len(keys))
    paired = np.setdiff1d(places, np.cumsum(words.lengths) - 1, assume_unique=True)
    hashes = np.concatenate([keys, keys[paired] * _PAIR_MULTIPLIER + keys[paired + 1]])
    sizes = np.repeat([1, 2], [len(places), len(paired)])
    return (hashes % np.uint64(buckets)).astype(np.int64), np.concatenate([places, paired]), sizes


def build_text_ensemble(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    widths: list[int] = [2, 3, 4],  # noqa: B006  (spaCy writes defaults into configs.)
    filters: int | list[int] = 100,
    activation: str = "relu",
    stride: int = 1,
    depth: int = 1,
    padding: str = "wide",
    tree: bool = False,
    pooling: Pooling | None = None,
    dropout: float = 0.5,
    reproject: int = 128,
    buckets: int = 131_072,
    nO: int | None = None,
) -> Classifier:
    """A `TextCNN`, a linear model on the mean vector, and a linear model on words and word pairs.

    The settings up to `dropout` are those of `TextCNN`. That rate also applies to the mean vector.
    reproject: wider vectors are narrowed to this width for the filters, which saves time.
    buckets: the rows of the table that the words and pairs are hashed to.
    """
    check_rates(dropout=dropout)
    check_sizes(reproject=reproject, buckets=buckets)
    counts = [filters] * len(widths) if isinstance(filters, int) else list(filters)
    options = TextEnsembleOptions(
        exclusive_classes=exclusive_classes,
        filters=Filters(
            list(widths), counts, activation, stride, depth, padding, tree, pooling or max_pooling()
        ),
        reproject=reproject,
        buckets=buckets,
        dropout=dropout,
    )
    return make_classifier("ctxemb_text_ensemble", tok2vec, options, TextEnsemble, nO)
