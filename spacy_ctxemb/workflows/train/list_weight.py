"""Choosing how much a tagger's word list counts beside its model, on held-out data.

A model that has seen few examples is sure of many wrong names, and can do worse than the list
alone. So a span's confidence is a weighted mean of the model's and the list's. The weights that are
tried reach from the model alone to the list alone, and the list stays unless it is clearly beaten.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from math import sqrt

from spacy.language import Language
from spacy.tokens import Doc

from ...analysis.errors.scores import Tally
from ...pipeline.parts import find_part
from ...pipeline.tagger import SequenceTagger
from ...pipeline.word_lists import ListVote, blend, get_list_vote, set_list_vote
from ...tasks.answers import Answer, Answers, Record, text_key
from .thresholds import (
    at_threshold,
    best_threshold,
    cross_fitting_parts,
    get_threshold,
    set_threshold,
)

# At the last of these, no span that the list lacks passes the threshold.
_WEIGHTS = (0.0, 0.25, 0.5, 0.9)
# Any data has most names of a list as short as this, such as the days of the week.
_FEW_NAMES = 50
# With nothing to choose by: every match, and the other spans that the model is nearly sure of.
_BLIND_WEIGHT, _BLIND_THRESHOLD = 0.5, 0.45


@dataclass(frozen=True)
class _Case:
    """A text with the model's own answers, and the list's by whether letter case counts."""

    record: Record
    listed: dict[bool, Answers]


@dataclass(frozen=True)
class _Setting:
    weight: float
    as_written: bool
    threshold: float


class ListEvidence:
    """The answers of a word list on held-out texts, in the order of the model's records."""

    def __init__(self, nlp: Language, name: str, vote: ListVote) -> None:
        self._name, self._vote = name, vote
        self._default = get_threshold(nlp, name) or 0.0
        self._listed: list[dict[bool, Answers]] = []

    @classmethod
    def of(cls, nlp: Language, name: str) -> "ListEvidence | None":
        """None unless the component has a threshold, and a word list with some of its labels."""
        vote = get_list_vote(find_part(nlp, name, SequenceTagger))
        return cls(nlp, name, vote) if vote and get_threshold(nlp, name) is not None else None

    def silence(self, nlp: Language) -> None:
        """Have the model answer alone, as it must for the records."""
        set_list_vote(find_part(nlp, self._name, SequenceTagger), 0.0, self._vote.as_written)

    def add(
        self, trained_on: Sequence[Doc], held: Sequence[Doc], records: Sequence[Record]
    ) -> None:
        """Match the list in the held-out Docs, which the records are those of."""
        names = {text_key(entity.text) for doc in (*trained_on, *held) for entity in doc.ents}
        matched = {
            text_key(doc[start:end].text)
            for doc in (*trained_on, *held)
            for start, end, _ in self._vote.word_list.longest(doc)
        }
        # A list that was made from this very data has the held-out names, but no new text's.
        is_from_data = 2 * len(names & matched) > self._vote.word_list.size > _FEW_NAMES
        self._listed += [
            {
                way: self._answers(doc, way, r.seen if is_from_data else None)
                for way in (True, False)
            }
            for doc, r in zip(held, records, strict=True)
        ]

    def _answers(self, doc: Doc, as_written: bool, only: Container[str] | None) -> Answers:
        """The matches where the Doc is annotated, and if `only` is given, those of its names."""
        return {
            Answer.of(span): None
            for span in replace(self._vote, as_written=as_written).spans(doc)
            if all(token.ent_iob for token in span)
            and (only is None or text_key(span.text) in only)
        }

    def tune(self, nlp: Language, records: Sequence[Record]) -> list[Record]:
        """Give the pipeline the weight and threshold that suit all the records.

        Returns the records in order, each part of them at the best setting for the other parts.
        """
        cases = self._cases(records)
        best = self._best_setting(cases)
        set_list_vote(find_part(nlp, self._name, SequenceTagger), best.weight, best.as_written)
        set_threshold(nlp, self._name, best.threshold)
        scored = []
        for part, others in cross_fitting_parts(cases):
            own = self._best_setting(others)
            blended = self._blended(part, own.weight, own.as_written)
            scored += at_threshold(blended, own.threshold)
        return scored

    def weight_in(self, nlp: Language) -> float:
        """The list's share of a span's confidence, as the pipeline has it now."""
        vote = get_list_vote(find_part(nlp, self._name, SequenceTagger))
        return vote.weight if vote else 0.0

    def alone(self, records: Sequence[Record]) -> list[Record]:
        """The records with the list's own answers, in whichever letter case scores higher."""
        return _list_alone(self._cases(records))

    def _cases(self, records: Sequence[Record]) -> list[_Case]:
        return [_Case(*pair) for pair in zip(records, self._listed, strict=True)]

    def _best_setting(self, cases: Sequence[_Case]) -> _Setting:
        if not any(case.record.gold for case in cases):
            if self._vote.weight:
                return _Setting(self._vote.weight, self._vote.as_written, self._default)
            return _Setting(_BLIND_WEIGHT, True, _BLIND_THRESHOLD)
        alone, merits = _list_alone(cases), {}
        for weight in _WEIGHTS:
            for as_written in (True, False) if weight else (True,):
                blended = self._blended(cases, weight, as_written)
                threshold = best_threshold(blended, self._default)
                merit = _sure_f1(at_threshold(blended, threshold), alone)
                merits[_Setting(weight, as_written, threshold)] = merit
        return max(merits, key=merits.__getitem__)

    def _blended(self, cases: Sequence[_Case], weight: float, as_written: bool) -> list[Record]:
        blended = []
        for case in cases:
            found = {answer: score or 1.0 for answer, score in case.record.found.items()}
            mixed = blend(found, case.listed[as_written], self._vote.labels, weight)
            blended.append(replace(case.record, found=dict(mixed)))
        return blended


def _list_alone(cases: Sequence[_Case]) -> list[Record]:
    both = [
        [replace(c.record, found=c.listed[written]) for c in cases] for written in (True, False)
    ]
    return max(both, key=lambda records: Tally(records).f1())


def _sure_f1(records: Sequence[Record], alone: Sequence[Record]) -> float:
    """The F1, less about one standard error of its difference from the list's own."""
    pairs = zip(records, alone, strict=True)
    changed = sum(len(ours.found.keys() ^ theirs.found.keys()) for ours, theirs in pairs)
    answers = sum(len(record.found) + len(record.gold) for record in records)
    return Tally(records).f1() - sqrt(changed) / answers
