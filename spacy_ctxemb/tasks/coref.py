"""`--task coref`: the mentions that refer to the same thing, as a span group for each cluster."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from spacy.tokens import Doc, Span

from ..corpora.annotations import CLUSTERS
from ..text.span_groups import clusters_of
from ..training import span_scorers
from .answers import Answer, Answers, Measure, Record, confidence
from .task import Task
from .tuning import BASE_MODELS, MUON, SMALL_MODELS, Transformer, Tuning

_Clusters = Sequence[Sequence[Span]]


class Coreference(Task):
    """The label of a mention is the name of its cluster."""

    name, annotation, score = "coref", CLUSTERS, "coref_f"
    factories, component, template = ("ctxemb_coref",), "ctxemb_coref", "coref"
    mislabelled = "In the wrong cluster"

    recipe = replace(MUON, steps=900, words=170_000, batch_words=1500, rate=0.001)
    balanced = Tuning(recipe, Transformer(*SMALL_MODELS, 6, 4, context="doc"), ("charcnn",))
    accurate = Tuning(recipe, Transformer(*BASE_MODELS, None, 8, "doc"), ("flair", "charcnn"))

    def gold(self, doc: Doc) -> Answers:
        """Its mentions."""
        return _mentions(clusters_of(doc), _names(clusters_of(doc)))

    def found(self, doc: Doc, reference: Doc, pipe: Any) -> Answers:
        """A cluster is named as the gold one that it fits best, unless another fits that better."""
        found, gold = clusters_of(doc), clusters_of(reference)
        names, gold_names = _names(found, len(gold) + 1), _names(gold)
        extents = map(span_scorers.cluster_extents, (doc, reference))
        for ours, theirs in span_scorers.align_clusters(*extents):
            names[ours] = gold_names[theirs]
        return _mentions(found, names, pipe)

    def measure(self, records: Sequence[Record]) -> Measure:
        """The means of MUC, B-cubed and CEAF-e, and the F1 of each."""

        def of_sum(fractions: span_scorers.Fractions) -> list[float]:
            scores = span_scorers.precision_recall_f1(fractions)
            return [*scores.mean(axis=0), *scores[:, 2]]

        rows = [span_scorers.count_fractions(_extents(r.found), _extents(r.gold)) for r in records]
        mentions = sum(len(record.gold) for record in records)
        return Measure(np.array(rows), mentions, of_sum, list(span_scorers.METRICS.values()))


def _names(clusters: _Clusters, first_number: int = 1) -> list[str]:
    """A cluster is named by a number, and by its first mention that is not a word like "she"."""
    telling = (next((m for m in own if len(m) > 1 or not m[0].is_stop), own[0]) for own in clusters)
    return [f"{n}: {mention.text:.30}" for n, mention in enumerate(telling, first_number)]


def _mentions(clusters: _Clusters, names: Sequence[str], pipe: Any = None) -> Answers:
    return {
        Answer(mention.start_char, mention.end_char, name): confidence(mention, pipe)
        for cluster, name in zip(clusters, names, strict=True)
        for mention in cluster
    }


def _extents(mentions: Answers) -> span_scorers.Clusters:
    clusters = defaultdict(set)
    for mention in mentions:
        clusters[mention.label].add((mention.start, mention.end))
    return list(clusters.values())


TASK = Coreference()
