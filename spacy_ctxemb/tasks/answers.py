"""The annotation of every task in one form, so that one analysis serves them all.

That form is the answer: a label on a run of characters.
"""

import unicodedata
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Span, Token


class Answer(NamedTuple):
    """A label on the characters from `start` to `end`. A category covers the whole text.

    For a pair, that is the second text. The label of a mention is the name of its cluster.
    """

    start: int
    end: int
    label: str

    @classmethod
    def of(cls, span: Span) -> "Answer":
        """A span's place and label."""
        return cls(span.start_char, span.end_char, span.label_)


class Argument(NamedTuple):
    """The answer of a role labeller. `predicate` is the first character of its predicate."""

    start: int
    end: int
    label: str
    predicate: int


AnyAnswer = Answer | Argument
# The answers for one Doc, each with its confidence if the pipeline gives one.
Answers = dict[AnyAnswer, float | None]


@dataclass(frozen=True)
class Record:
    """One text with its gold and its predicted answers. A page shows `note` beside them.

    seen: the names that the model was trained on, from `seen_names`, if they are known.
    intent: if the task has a `class_task`, the text's class. Then `gold` and `found` are its spans.
    is_annotated: false if the data says nothing about this text's entities or class.
    is_answered: whether the text got a class, if the classifier can decline to give one.
    """

    text: str
    gold: Answers
    found: Answers
    note: str = ""
    seen: Container[str] | None = field(default=None, repr=False, compare=False)
    intent: "Record | None" = None
    is_annotated: bool = True
    is_answered: bool | None = None

    @property
    def is_right(self) -> bool:
        """Whether all gold answers were found, and no others."""
        is_intent_right = self.intent is None or self.intent.is_right
        return is_intent_right and self.gold.keys() == self.found.keys()

    def text_of(self, answer: AnyAnswer) -> str:
        """The characters that an answer covers."""
        return self.text[answer.start : answer.end]


@dataclass(frozen=True)
class Measure:
    """Scores that follow from a sum over the texts, so that a bootstrap only has to weigh them.

    rows: what each text adds to the sum. answers: how many gold answers there are to find.
    of_sum: gives the precision, the recall and the F1, and then the scores that `names` has.
    """

    rows: NDArray[np.float64]
    answers: int
    of_sum: Callable[[NDArray[np.float64]], Sequence[float]]
    names: Sequence[str]

    def scores(self, repeats: NDArray[np.int64] | None = None) -> list[float]:
        """All the scores. `repeats` says how often each text counts."""
        weights = np.ones(len(self.rows)) if repeats is None else repeats
        return list(map(float, self.of_sum(np.tensordot(weights, self.rows, axes=1))))

    def f1(self, repeats: NDArray[np.int64] | None = None) -> float:
        """The main score."""
        return self.scores(repeats)[2]


def confidence(item: Span | Token, pipe: Any) -> float | None:
    """What a component of ours has left on a span or a token. Without one, there is none."""
    return item._.get(pipe.score_attr) if pipe else None


def text_key(text: str) -> str:
    """The same for texts that differ only in letter case, white space and the form of Unicode."""
    return "".join(unicodedata.normalize("NFKD", text).casefold().split())
