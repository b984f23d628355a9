"""The scorer of `ctxemb_qa`: exact match and F1, by SQuAD's rules."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from spacy.training import Example

from ..text.answers import ANSWER_KEY, answer_texts, judge_answer


def score_answers(examples: Iterable[Example], **_: Any) -> dict[str, Any]:
    """Only the best answer counts. Giving none is right where the gold Doc has none."""
    judged = []
    for example in examples:
        if ANSWER_KEY in example.reference.spans:
            found = example.predicted.spans.get(ANSWER_KEY, ())
            best = found[0].text if len(found) else ""
            judged.append(judge_answer(best, answer_texts(example.reference)))
    if not judged:
        return {"qa_em": None, "qa_f": None}
    return {"qa_em": fmean(each[0] for each in judged), "qa_f": fmean(each[-1] for each in judged)}
