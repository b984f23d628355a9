"""How likely each record is to hold a wrong label, judged by a model that never saw it.

Every task comes down to decisions: a tag for each word, a class for a text, or yes or no for each
of several labels. A decision is suspect when the model finds its gold choice unlikely.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.training import Example

from ..pipeline.tagger import SequenceTagger
from ..predict.packing import Floats, Indices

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

    @property
    def is_complete(self) -> bool:
        """Whether the record is labelled throughout."""
        return _MISSING not in self.gold


def decisions_of(nlp: Language, examples: Sequence[Example]) -> list[Decisions]:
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
        weights[rows := np.arange(len(given)), given] = 0
        against = (probabilities * weights).sum(axis=1) / (probabilities[rows, given] + _TINY)
        odds = _FAULT_ODDS * against.max(initial=0)
        scores.append(float(odds / (1 + odds)))
    return scores
