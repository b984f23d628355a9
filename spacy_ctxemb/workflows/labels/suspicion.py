"""How likely each record is to hold a wrong label, judged by a model that never saw it.

Every task comes down to decisions: a tag for each word, a class for a text, or yes or no for each
of several labels. A decision is suspect when the model finds its gold choice unlikely.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.training import Example
from spacy.util import minibatch
from thinc.api import Config

from ...analysis.errors import predict_records
from ...corpora.origin import Origin
from ...pipeline.tagger import SequenceTagger
from ...predict.packing import Floats, Indices
from ...tasks.answers import Record, text_key
from ...tasks.task import Task
from ..train.data import LabelledData
from ..train.fitting import FrozenVectors, fit, read_examples
from ..train.splitting import k_folds
from .findings import Finding

_BATCH_DOCS = 256
_MISSING = -1
# The odds of a wrong label before the model is asked. They set the scale, and not the order.
_FAULT_ODDS = 0.05
_TINY = 1e-12


@dataclass(frozen=True)
class Decisions:
    """The decisions in one record.

    probabilities: (decisions, choices), from the model.
    gold: (decisions,), the choice in the data, or -1 where it has none.
    """

    probabilities: Floats
    gold: Indices


def can_review(task: Task) -> bool:
    """Whether a task makes one kind of decision on a single text."""
    return not task.reads_pairs and task.has_classes + task.has_entities + task.has_tags == 1


def cross_predict(
    config: Config, data: LabelledData, folds: int, gpu_id: int
) -> tuple[list[Record], list[Decisions]]:
    """For each Doc, the answers and the probabilities of a model that was not trained on it.

    The sentences of a document may go to different folds: they are the best evidence on each other.
    """
    docs, shared = data.docs, FrozenVectors()
    records: dict[int, Record] = {}
    decisions: dict[int, Decisions] = {}
    for number, (kept, held) in enumerate(k_folds(docs, data.task, folds), start=1):
        training, title = [docs[i] for i in kept], f"Fold {number} of {folds}"
        fitted = fit(config, training, gpu_id=gpu_id, title=title, frozen_vectors=shared)
        if fitted.interrupted:
            raise KeyboardInterrupt
        examples = read_examples(fitted.nlp, [docs[i] for i in held])
        records |= zip(held, predict_records(fitted.nlp, examples, data.task.name), strict=True)
        batches = minibatch(examples, _BATCH_DOCS)  # type: ignore[no-untyped-call]
        found = [own for batch in batches for own in _decisions_of(fitted.nlp, batch)]
        decisions |= zip(held, found, strict=True)
    return [records[i] for i in range(len(docs))], [decisions[i] for i in range(len(docs))]


def _decisions_of(nlp: Language, examples: Sequence[Example]) -> list[Decisions]:
    """What the pipeline's last component makes of each example."""
    pipe: Any = nlp.pipeline[-1][1]
    if isinstance(pipe, SequenceTagger):
        found = pipe.tag_probabilities(example.predicted for example in examples)
        golds = pipe.gold_tag_numbers(examples)
        # White space has no tag, and gets no probabilities.
        return [Decisions(p[p.any(1)], g[p.any(1)]) for p, g in zip(found, golds, strict=True)]
    decisions = []
    docs = nlp.pipe(example.predicted.copy() for example in examples)
    for doc, example in zip(docs, examples, strict=True):
        scores = np.array([doc.cats[label] for label in pipe.labels], dtype=np.float32)
        given = np.array([example.reference.cats.get(label, _MISSING) for label in pipe.labels])
        if pipe.support_missing_values:
            gold = np.where(given == _MISSING, _MISSING, given >= 0.5)
            decisions.append(Decisions(np.stack([1 - scores, scores], axis=1), gold))
        else:
            gold = np.array([given.argmax() if given.max() > 0 else _MISSING])
            decisions.append(Decisions(scores[None], gold))
    return decisions


def rank(
    records: Sequence[Record], decisions: Sequence[Decisions], origins: Sequence[Origin]
) -> list[Finding]:
    """A finding for each record, the most suspect first."""
    scores = suspicions(decisions)
    rivals: dict[int, list[Origin]] = {}
    # A partly labelled record does not contradict a copy that has more labels.
    complete = {i: records[i] for i, own in enumerate(decisions) if _MISSING not in own.gold}
    for labellings in find_conflicts(complete):
        copies = sum(map(len, labellings))
        for own in labellings:
            others = [other for other in labellings if other is not own]
            # Copies share a fold, so the model cannot know that others outvote this labelling.
            is_outvoted = len(own) <= max(map(len, others))
            places = [origins[other[0]] for other in others]
            for i in own:
                rivals[i] = places
                if is_outvoted:
                    scores[i] = max(scores[i], 1 - len(own) / copies)
    findings = [
        Finding(record, origins[i], i, scores[i], rivals.get(i, []))
        for i, record in enumerate(records)
    ]
    return sorted(findings, key=lambda finding: -finding.suspicion)


def suspicions(records: Sequence[Decisions]) -> list[float]:
    """For each record, a score from 0 to 1: that of its most suspect decision.

    The odds against a gold choice are the probability of the others, divided by its own. A much
    commoner choice counts for less there. Otherwise each rare entity that the model overlooks
    would come before an entity that the labeller overlooked.
    """
    gold = np.concatenate([record.gold for record in records])
    counts = 1 + np.bincount(gold[gold != _MISSING], minlength=records[0].probabilities.shape[1])
    scores = []
    for record in records:
        is_given = record.gold != _MISSING
        probabilities, given = record.probabilities[is_given], record.gold[is_given]
        weights = np.sqrt(np.minimum(1, counts[given, None] / counts))
        rows = np.arange(len(given))
        weights[rows, given] = 0
        against = (probabilities * weights).sum(axis=1) / (probabilities[rows, given] + _TINY)
        odds = _FAULT_ODDS * against.max(initial=0)
        scores.append(float(odds / (1 + odds)))
    return scores


def find_conflicts(records: Mapping[int, Record]) -> list[list[list[int]]]:
    """For each text that has several labellings, the numbers of the records with each one."""
    copies: dict[str, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, record in records.items():
        # Copies may differ in their white space, so the places of the answers do not count it.
        places = list(accumulate(map(len, map(text_key, record.text)), initial=0))
        labelling = frozenset((places[a.start], places[a.end], a.label) for a in record.gold)
        copies[text_key(record.text)][labelling].append(number)
    return [list(labellings.values()) for labellings in copies.values() if len(labellings) > 1]
