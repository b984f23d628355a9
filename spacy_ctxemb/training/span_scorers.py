"""The scorers of the components that write span groups: questions, roles and coreference."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.scorer import PRFScore
from spacy.tokens import Doc
from spacy.training import Example

from ..io.extras import import_extra
from ..text.span_groups import (
    ANSWER_KEY,
    SRL_KEY,
    answer_texts,
    clusters_of,
    group_frames,
    judge_answer,
)

METRICS = {"muc": "MUC", "b3": "B-cubed", "ceafe": "CEAF-e"}
# Each cluster is a collection of mentions, and no mention is in two.
Clusters = Sequence[Collection[Hashable]]
# (metrics, 2, 2): the numerator and the denominator of the precision, and of the recall.
Fractions = NDArray[np.float64]


def score_answers(examples: Iterable[Example], **_: Any) -> dict[str, Any]:
    """Exact match and F1 of the best answer, by SQuAD's rules.

    Giving none is right where the gold Doc has none.
    """
    judged = []
    for example in examples:
        if ANSWER_KEY in example.reference.spans:
            found = example.predicted.spans.get(ANSWER_KEY, ())
            best = found[0].text if len(found) else ""
            judged.append(judge_answer(best, answer_texts(example.reference)))
    if not judged:
        return {"qa_em": None, "qa_f": None}
    return {"qa_em": fmean(each[0] for each in judged), "qa_f": fmean(each[-1] for each in judged)}


def score_frames(examples: Iterable[Example], **_: Any) -> dict[str, Any]:
    """Precision, recall and F1 of the arguments, in all and by role.

    An argument is right if its predicate, extent and role are. Predicates earn nothing.
    """
    total, by_role = PRFScore(), defaultdict[str, PRFScore](PRFScore)
    for example in examples:
        if SRL_KEY in example.reference.spans:
            found, gold = _arguments(example.predicted), _arguments(example.reference)
            total.score_set(found, gold)
            for role in {argument[0] for argument in found | gold}:
                by_role[role].score_set(*({a for a in s if a[0] == role} for s in (found, gold)))
    if not by_role:
        return dict.fromkeys(("srl_p", "srl_r", "srl_f", "srl_per_type"))
    scores = {f"srl_{name}": value for name, value in total.to_dict().items()}
    return {**scores, "srl_per_type": {role: by_role[role].to_dict() for role in sorted(by_role)}}


def _arguments(doc: Doc) -> set[tuple[str, int, int, int]]:
    return {
        (argument.label_, frame.predicate.start_char, argument.start_char, argument.end_char)
        for frame in group_frames(doc.spans.get(SRL_KEY, ()))
        for argument in frame.arguments
    }


def score_clusters(examples: Iterable[Example], **_: Any) -> dict[str, Any]:
    """MUC, B-cubed and CEAF-e, as in CoNLL-2012. `coref_p`, `_r` and `_f` are their means.

    The definitions are those of Pradhan et al. (2014). Each is a ratio of sums over all Docs.
    """
    fractions = [
        count_fractions(cluster_extents(eg.predicted), cluster_extents(eg.reference))
        for eg in examples
    ]
    scores = precision_recall_f1(sum(fractions, np.zeros((len(METRICS), 2, 2))))
    means = dict(zip(("coref_p", "coref_r", "coref_f"), scores.mean(axis=0).tolist(), strict=True))
    return means | {
        f"coref_{name}_f": float(f) for name, f in zip(METRICS, scores[:, 2], strict=True)
    }


def cluster_extents(doc: Doc) -> Clusters:
    """Each of a Doc's clusters, as the first and last characters of its mentions."""
    return [{(span.start_char, span.end_char) for span in cluster} for cluster in clusters_of(doc)]


def count_fractions(found: Clusters, gold: Clusters) -> Fractions:
    """What one Doc adds to the sums of each metric."""
    shared = _shared_mentions(found, gold)
    links = sum(count - 1 for count in shared.values())
    alike = sum(align_clusters(found, gold).values())
    fractions = np.zeros((len(METRICS), 2, 2))
    for side, clusters in enumerate((found, gold)):
        mentions = sum(map(len, clusters))
        cubed = sum(count**2 / len(clusters[pair[side]]) for pair, count in shared.items())
        fractions[:, side] = (
            (links, mentions - len(clusters)),
            (cubed, mentions),
            (alike, len(clusters)),
        )
    return fractions


def precision_recall_f1(fractions: Fractions) -> NDArray[np.float64]:
    """(metrics, 3), from the sum of the Docs' fractions."""
    precision, recall = (fractions[..., 0] / fractions[..., 1].clip(min=1)).T
    f1 = 2 * precision * recall / (precision + recall).clip(min=1e-12)
    return np.stack([precision, recall, f1], axis=1)


def align_clusters(found: Clusters, gold: Clusters) -> dict[tuple[int, int], float]:
    """The best one-to-one pairing of found and gold clusters, with the F1 of each pair."""
    linprog = import_extra("scipy.optimize", "train").linprog
    coo_array = import_extra("scipy.sparse", "train").coo_array

    if not (shared := _shared_mentions(found, gold)):
        return {}
    alike = {(i, j): 2 * n / (len(found[i]) + len(gold[j])) for (i, j), n in shared.items()}
    # A table of all pairs would grow with the square of the Doc. So each pair that shares a
    # mention is a variable of a linear program, in which a cluster's pairs add up to at most 1.
    clusters = (np.array(list(alike)) + np.array([0, len(found)])).ravel()
    members = coo_array((np.ones(len(clusters)), (clusters, np.arange(len(alike)).repeat(2))))
    costs, limits = [-f1 for f1 in alike.values()], np.ones(members.shape[0])
    # The simplex method ends in a corner, and there each variable is 0 or 1.
    chosen = linprog(costs, A_ub=members, b_ub=limits, method="highs-ds").x > 0.5
    return dict(compress(alike.items(), chosen))


def _shared_mentions(found: Clusters, gold: Clusters) -> Counter[tuple[int, int]]:
    """For each found and gold cluster, by their numbers, how many mentions they share."""
    owners = {mention: number for number, cluster in enumerate(gold) for mention in cluster}
    return Counter(
        (number, owners[mention])
        for number, cluster in enumerate(found)
        for mention in cluster
        if mention in owners
    )
