"""The `ctxemb_coref` component, which finds the mentions that refer to the same thing."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.vocab import Vocab
from thinc.types import Floats2d

from ..errors import CtxembError, check_rates, warn
from ..io.extras import Tensor, torch
from ..layers.bridge import Embedder
from ..layers.heads.antecedent_ranker import AntecedentRankerOptions, Extent, Resolver
from ..layers.heads.word_features import loss_and_gradient
from ..text.sentences import DocBatch
from ..text.span_groups import CLUSTER_PREFIX, clusters_of, set_clusters
from ..training.span_scorers import score_clusters
from .batching import sample_docs
from .confidence import register_confidence, store_span_confidences
from .gold import WordPlaces, aligned_spans
from .trainable import LabellingPipe, require_model

# The kinds of cluster. A component gives singletons only if its training data had some.
CLUSTER, SINGLETON = "cluster", "singleton"
# The model's limit on a mention's length lets this share of the gold ones through.
_LENGTH_QUANTILE, _LEAST_LIMIT = 0.995, 10

Clusters = list[dict[Span, float]]


class CoreferenceResolver(LabellingPipe):
    """Writes each cluster of mentions to a span group: `coref_clusters_1`, and so on.

    threshold: how likely a span must be to count as a mention.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: Embedder,
        name: str = "ctxemb_coref",
        *,
        threshold: float = 0.4,
        score_attr: str = "ctxemb_score",
        scorer: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        architecture = "spacy-ctxemb.AntecedentRanker.v1"
        self._options = require_model(name, model, AntecedentRankerOptions, architecture)
        check_rates(threshold=threshold)
        super().__init__(vocab, model, name, scorer or score_clusters)
        self.threshold, self.score_attr = threshold, score_attr
        register_confidence(score_attr)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: list[str] | None = None,
    ) -> None:
        """Note the kinds of cluster and the mentions' lengths, and build the model's weights."""
        kinds, lengths = set(labels or ()), list[int]()
        crossing = 0
        for example in get_examples():
            ends = self._cut([example.predicted]).lengths.cumsum()
            gold = _gold_mentions(example, WordPlaces([example.predicted]), 0)
            extents = np.array(list(gold), np.int64).reshape(-1, 2)
            crossing += int(np.diff(ends.searchsorted(extents, side="right")).astype(bool).sum())
            for cluster in clusters_of(example.reference):
                kinds.add(CLUSTER if len(cluster) > 1 else SINGLETON)
                lengths += map(len, cluster)
        if not lengths:
            raise CtxembError(
                f"{self.name} found no mentions in the training data's doc.spans"
                f"['{CLUSTER_PREFIX}1']. Check that the reader's `task` is 'coref'."
            )
        for kind in sorted(kinds.difference(self.labels)):
            self._add_label(kind)
        fitted = max(int(np.quantile(lengths, _LENGTH_QUANTILE, method="higher")), _LEAST_LIMIT)
        longest = self._options.shape["longest"] = self._options.shape["longest"] or fitted
        if too_long := sum(length > longest for length in lengths):
            warn(
                f"{self.name}: {too_long:,} of {len(lengths):,} mentions have over {longest} "
                "tokens, and cannot be found. To allow more, set the model's `longest`."
            )
        if crossing:
            warn(f"{self.name}: {crossing:,} mentions cross a sentence boundary, and are lost.")
        self.model.initialize(X=sample_docs(get_examples()))

    def get_loss(
        self, examples: Iterable[Example], scores: Sequence[Floats2d]
    ) -> tuple[float, list[Floats2d]]:
        """The loss of a hundred words, and its gradient for the model's output, `scores`."""
        examples = list(examples)
        words = WordPlaces(docs := DocBatch(example.predicted for example in examples))
        golds = [_gold_mentions(example, words, number) for number, example in enumerate(examples)]

        def compute_loss(features: Tensor) -> Tensor:
            return Resolver(self.model, docs, features).loss(golds) * 100 / len(features)

        return loss_and_gradient(self.model, scores, words.rows, compute_loss)

    def predict(self, docs: Iterable[Doc]) -> list[Clusters]:
        """Each Doc's clusters, with the confidence of each mention. No Doc is changed."""
        words = WordPlaces(docs := DocBatch(docs))
        scores, found = self._predict_scores(docs), [Clusters() for _ in docs]
        if not len(words.rows):
            return found
        with torch.no_grad():
            resolver = Resolver(self.model, docs, self._word_features(docs, scores))
            by_doc = resolver.clusters(self.threshold)
        for number, clusters in enumerate(by_doc):
            for cluster in clusters:
                if len(cluster) > 1 or SINGLETON in self.labels:
                    spans = (words.span(number, first, last + 1) for first, last in cluster)
                    found[number].append(dict(zip(spans, cluster.values(), strict=True)))
        return found

    def set_annotations(self, docs: Iterable[Doc], scores: list[Clusters]) -> None:
        """Replace each Doc's clusters, and store the confidences."""
        register_confidence(self.score_attr)  # An unpickled component has not run `__init__`.
        for doc, clusters in zip(docs, scores, strict=True):
            set_clusters(doc, map(list, clusters))
            for cluster in clusters:
                store_span_confidences(self.score_attr, self.name, cluster.items())


def _gold_mentions(example: Example, words: WordPlaces, number: int) -> dict[Extent, int]:
    """Each gold mention's cluster, by its place among the words. number: of the predicted Doc."""
    return {
        (place.start, place[-1]): cluster
        for cluster, mentions in enumerate(clusters_of(example.reference))
        for mention in aligned_spans(example, mentions)
        if (place := words.of(number, mention))
    }
