"""`--task qa`: the span of a context that answers a question, in `doc.spans["answer"]`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ..corpora.annotations import ANSWERS
from ..text.span_groups import ANSWER_KEY, ANSWER_LABEL, answer_texts, compare_answers, judge_answer
from .answers import Answer, Answers, Measure, Record, confidence
from .mistakes import Mistake
from .task import Task
from .tuning import BASE_MODELS, CROSS_ENCODERS, MUON, Transformer, Tuning, top_half_trained

_RECIPE = replace(
    MUON, steps=1500, words=1_800_000, batch_words=2400, rate=0.001, locked_dropout=0.2
)
# This one was trained on all of SQuAD 1.1, which a few thousand questions cannot make up for.
_SQUAD_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
_READER = Transformer(_SQUAD_MODEL, _SQUAD_MODEL, depth=6, layers=2, context="doc")


def _tuning(transformer: Transformer, omitted: tuple[str, ...]) -> Tuning:
    recipe = replace(_RECIPE, steps=450, batch_words=1200)
    return Tuning(recipe, transformer, omitted, english=Tuning(recipe, _READER, omitted))


class Questions(Task):
    """A question needs only one of its gold answers."""

    name, annotation, score = "qa", ANSWERS, "qa_f"
    factories, component, template = ("ctxemb_qa",), "ctxemb_qa", "qa"
    lists_every_kind, mislabelled = False, "Wrong answers"

    recipe = _RECIPE
    balanced = _tuning(top_half_trained(CROSS_ENCODERS, 0.1), ("charcnn",))
    accurate = _tuning(top_half_trained(BASE_MODELS, 0.06), ("flair", "charcnn"))

    def gold(self, doc: Doc) -> Answers:
        """The exact characters of each answer, which may begin inside a token."""
        if ANSWER_KEY not in doc.spans:
            return {}
        answers: Answers = {}
        for span, text in zip(doc.spans[ANSWER_KEY], answer_texts(doc), strict=True):
            start = span.start_char + max(span.text.find(text), 0)
            answers[Answer(start, start + len(text), ANSWER_LABEL)] = None
        return answers

    def found(self, doc: Doc, reference: Doc, pipe: Any) -> Answers:
        """The best answer. If its text is a gold one's, it counts as that one, wherever it is."""
        if ANSWER_KEY not in reference.spans or not len(doc.spans.get(ANSWER_KEY, ())):
            return {}
        best, text, golds = doc.spans[ANSWER_KEY][0], reference.text, self.gold(reference)
        alike = (g for g in golds if compare_answers(best.text, text[g.start : g.end])[0])
        return {next(alike, Answer.of(best)): confidence(best, pipe)}

    def measure(self, records: Sequence[Record]) -> Measure:
        """The means, over the questions, of the overlap of words with the closest gold answer."""
        judged = [judge_answer(_said(r), list(map(r.text_of, r.gold))) for r in records]
        rows = np.array([(*overlap, exact) for exact, *overlap in judged]) / len(records)
        return Measure(rows, len(records), np.ndarray.tolist, ["Exact match"])

    def mistakes(self, number: int, record: Record) -> Iterator[Mistake]:
        """A wrong answer that shares words with a gold one is a boundary error."""
        found, sureness = next(iter(record.found.items()), (None, None))
        if found in record.gold or not (found or record.gold):
            return
        overlaps = {g: compare_answers(_said(record), record.text_of(g))[-1] for g in record.gold}
        if (gold := max(overlaps, key=overlaps.__getitem__, default=None)) is None:
            kind = "spurious"
        elif found is None:
            kind = "missed"
        else:
            kind = "boundary" if overlaps[gold] else "label"
        yield Mistake(kind, number, gold, found, sureness)


def _said(record: Record) -> str:
    """The predicted answer's text, which is empty if there is none."""
    return "".join(map(record.text_of, record.found))


TASK = Questions()
