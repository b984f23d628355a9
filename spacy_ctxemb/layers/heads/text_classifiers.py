"""The models that classify one text: `TextCNN`, `TextEnsemble`, `TextPrototypes` and `TextMean`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.attrs import LOWER

from ...errors import check_choice, check_rates, check_sizes
from ...predict.classifiers import SCALE, TextCNN, TextEnsemble, TextPrototypes
from ...predict.packing import Floats, Indices, positions_within
from ...predict.products import PackedLinear
from ...text.sentences import token_attribute, word_texts
from ..bridge import Embedder, take_rows
from ..shim import TorchShim, shim_of
from .classifier import Classifier, ClassifierOptions, make_classifier
from .convolving import Convolver, Filters
from .pooling import Pool, Pooling, average_pooling, beside, max_pooling
from .word_reader import WordReader

# Saved models depend on this odd number, which mixes the hashes of two words into one.
_PAIR_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# No word is empty. This one is counted in every text, so its frequency is the number of texts.
_IN_EVERY_TEXT = ""


def build_text_cnn(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    widths: list[int] = [3, 4, 5],  # noqa: B006  (spaCy writes defaults into configs.)
    filters: int | list[int] = 100,
    activation: str = "relu",
    stride: int = 1,
    depth: int = 1,
    padding: str = "wide",
    tree: bool = False,
    pooling: Pooling | None = None,
    dropout: float = 0.5,
    nO: int | None = None,
) -> Classifier:
    """Filters of several widths slide over the words, and a linear layer reads their pooled values.

    This is the network of Kim (2014).
    tree: a window is a word with its ancestors in the parse, and not with its neighbours.
    dropout: applies to the pooled features. `[training] dropout` applies to the token vectors.
    """
    check_rates(dropout=dropout)
    applied = Filters(stride, padding, tree, pooling or max_pooling())
    shape = applied.shape(widths, filters, depth, activation)
    options = TextCNNOptions(applied, dropout, exclusive_classes=exclusive_classes, shape=shape)
    shim = TorchShim("heads.classifiers.TextCNN", predict=TextCNN)
    return make_classifier("ctxemb_text_cnn", tok2vec, options, shim, nO)


@dataclass
class TextCNNOptions(ClassifierOptions):
    """The settings of `build_text_cnn`."""

    filters: Filters
    dropout: float

    def logits(self, network: Any, words: WordReader) -> list[Any]:
        """Those of the convolutions."""
        convolver = Convolver(network, self.filters, words)
        for piece in words.pieces:
            around = convolver.words_around(piece)
            convolver.add(piece, words.dropout(words.read(around)), around.start)
        return [network.output(words.dropout(convolver.pooled(), self.dropout))]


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

    Convolutions find telling phrases, the mean vector learns most from few examples, and n-grams
    learn the words of a field that the vectors do not know. Each has its own loss, so none can
    leave the work to the member that memorises the training texts first.

    The settings up to `dropout` are those of `TextCNN`. That rate also applies to the mean vector.
    reproject: wider vectors are narrowed to this width for the filters, which saves time.
    buckets: the rows of the table that the words and pairs are hashed to.
    """
    check_rates(dropout=dropout)
    check_sizes(reproject=reproject, buckets=buckets)
    applied = Filters(stride, padding, tree, pooling or max_pooling())
    shape = {"reproject": reproject, "buckets": buckets}
    shape |= applied.shape(widths, filters, depth, activation)
    options = EnsembleOptions(applied, dropout, exclusive_classes=exclusive_classes, shape=shape)
    shim = TorchShim("heads.classifiers.TextEnsemble", predict=TextEnsemble)
    return make_classifier("ctxemb_text_ensemble", tok2vec, options, shim, nO)


class EnsembleOptions(TextCNNOptions):
    """The settings of `build_text_ensemble`."""

    usual_weights = (1 / 3, 1 / 3, 1 / 3)

    def logits(self, network: Any, words: WordReader) -> list[Any]:
        """Those of the convolutions, of the mean vector and of the n-grams."""
        convolver = Convolver(network.cnn, self.filters, words)
        averager = Pool(average_pooling(), words.docs, words.lengths, words.rows)
        for piece in words.pieces:
            around = convolver.words_around(piece)
            vectors = words.read(around)
            own = vectors[piece.start - around.start : piece.stop - around.start]
            averager.add(own, piece.start)
            convolver.add(piece, words.dropout(network.projection(vectors)), around.start)
        means = averager.result()
        if words.is_train:
            network.mean.observe(take_rows(means, np.flatnonzero(words.lengths)))
        # A text without words counts as an average one, and so is evidence for no label.
        means = network.mean.standardize(means) * beside(means, words.lengths[:, None] > 0)
        return [
            network.cnn.output(words.dropout(convolver.pooled(), self.dropout)),
            network.mean.output(words.dropout(means, self.dropout)),
            _ngram_logits(network.ngrams, words),
        ]


def build_text_prototypes(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    buckets: int = 65_536,
    nO: int | None = None,
) -> Classifier:
    """The cosine of a text's mean vector to each class's prototype, beside a model on n-grams.

    A class is a point among a sentence encoder's vectors, so it can start from a few examples or
    from its name, and a text that is far from every class can be declined.
    `pipeline/class_evidence.py` places the classes.

    buckets: the rows of the table that the words and pairs of words are hashed to.
    """
    check_sizes(buckets=buckets)
    options = PrototypesOptions(exclusive_classes=exclusive_classes, shape={"buckets": buckets})
    shim = TorchShim("heads.classifiers.TextPrototypes", predict=TextPrototypes)
    return make_classifier("ctxemb_text_prototypes", tok2vec, options, shim, nO)


class PrototypesOptions(ClassifierOptions):
    """The settings of `build_text_prototypes`."""

    # N-grams need many examples, so they have little say until dev data shows their worth.
    usual_weights = (1.4, 0.1)

    def logits(self, network: Any, words: WordReader) -> list[Any]:
        """Those of the prototypes and of the n-grams."""
        nearness = network.nearness(network.directions(words.means()))
        return [nearness, _ngram_logits(network.ngrams, words)]

    def familiarity(self, logits: Floats, chances: Floats) -> Any:
        """The cosine to the nearest class, with that class's bias."""
        return logits[0].max(axis=1) / SCALE


def build_text_mean(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    weighting: str = "mean",
    nO: int | None = None,
) -> Classifier:
    """A linear layer reads the mean of the token vectors, so the order of words does not count.

    weighting: "mean", or "tfidf" to weigh each token by how rare its word was in training.
    """
    check_choice("weighting", weighting, ("mean", "tfidf"))
    options = MeanOptions(weighting, exclusive_classes=exclusive_classes, shape={"frequencies": {}})
    shim = TorchShim("heads.classifiers.TextMean", predict=PackedLinear.of)
    return make_classifier("ctxemb_text_mean", tok2vec, options, shim, nO)


@dataclass
class MeanOptions(ClassifierOptions):
    """The settings of `build_text_mean`."""

    weighting: str

    def logits(self, network: Any, words: WordReader) -> list[Any]:
        """Those of the mean vector."""
        weights = None
        if self.weighting == "tfidf":
            for doc in words.docs if words.is_train else ():
                if text := word_texts([doc], LOWER):
                    network.count([_IN_EVERY_TEXT, *text])
            frequencies = shim_of(words.model).spec["frequencies"]
            counts = np.array([frequencies.get(word, 0) for word in word_texts(words.docs, LOWER)])
            # This is the smoothed inverse document frequency.
            weights = np.log((1 + frequencies.get(_IN_EVERY_TEXT, 0)) / (1 + counts)) + 1
        return [network(words.dropout(words.means(weights)))]


def _ngram_logits(member: Any, words: WordReader) -> Any:
    """The logits that the words and pairs of words give the reader's Docs, as (Docs, labels)."""
    docs = len(words.docs)
    buckets, starts, _ = hash_ngrams(words, len(member.table))
    owners = np.repeat(np.arange(docs), words.lengths)[starts]
    return member(*np.divmod(np.unique(buckets * docs + owners), docs), docs)


def hash_ngrams(words: WordReader, buckets: int) -> tuple[Indices, Indices, Indices]:
    """The bucket, the first word and the length of each word and pair of words, in lower case."""
    keys = token_attribute(words.docs, LOWER)[words.rows]
    places = np.arange(len(keys))
    paired = np.flatnonzero(positions_within(words.lengths)) - 1
    hashes = np.concatenate([keys, keys[paired] * _PAIR_MULTIPLIER + keys[paired + 1]])
    sizes = np.repeat([1, 2], [len(places), len(paired)])
    return (hashes % np.uint64(buckets)).astype(np.int64), np.concatenate([places, paired]), sizes
