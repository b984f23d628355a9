"""The end of a distillation: the teacher beside the student, by score, speed and size."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from wasabi.tables import table

from ...analysis.errors.scores import Tally, micro_f1
from ...corpora.reader import unannotated
from ...io.files import printable
from ...tasks import get_task
from ...tasks.answers import Answer, Answers, Record
from .corpus import input_for
from .teacher import Teacher


@dataclass(frozen=True)
class Figures:
    """score: the F1 or accuracy on the dev data, from 0 to 1. None without gold dev data."""

    score: float | None
    words_per_second: int
    bytes: int


@dataclass(frozen=True)
class Comparison:
    """agreement: the student's score on `texts` texts, taking the teacher's answers as right."""

    teacher: Figures
    student: Figures
    agreement: float
    texts: int
    metric: str

    def __str__(self) -> str:
        has_gold = self.teacher.score is not None
        rows = [
            [
                name,
                *([f"{100 * (own.score or 0):.1f}"] if has_gold else []),
                f"{100 * agreement:.1f}" if agreement is not None else "",
                f"{own.words_per_second:,.0f}",
                f"{own.bytes / 1e6:,.1f}",
            ]
            for name, own, agreement in (
                ("Teacher", self.teacher, None),
                ("Student", self.student, self.agreement),
            )
        ]
        header = [
            "",
            *([f"Dev {self.metric}"] * has_gold),
            "Agreement",
            "Words per second",
            "Size (MB)",
        ]
        kind = "dev texts" if has_gold else "texts that the student was not trained on"
        aligns: Any = ["l", *"r" * (len(header) - 1)]
        note = f"Measured on {self.texts:,} {kind}. Agreement is {self.metric} against the teacher."
        return printable(f"{table(rows, header, aligns=aligns)}{note}", keep="\n")


def compare(
    teacher: Teacher,
    student: Language,
    dev: Sequence[Doc],
    texts: Sequence[str],
    sizes: tuple[int, int],
    is_gold: bool,
) -> Comparison:
    """Score both models on the dev Docs, and time them on `texts`.

    sizes: the teacher's and the student's, in bytes. is_gold: false if the teacher labelled `dev`.
    """
    task = teacher.task

    def answers(doc: Doc) -> Answers:
        if teacher.annotation == "categories" and not teacher.is_multilabel and doc.cats:
            return {Answer(0, len(doc.text), max(doc.cats, key=doc.cats.__getitem__)): None}
        return get_task(task).gold(doc)

    def score(gold: Sequence[Answers], found: Sequence[Answers]) -> float:
        records = list(map(Record, (doc.text for doc in dev), gold, found))
        return round(micro_f1(Tally(records).counts()), 4)

    # The student is timed first, while its cache of words is as empty as a new worker's.
    student_speed = _speed(student, student.pipe, texts)
    teacher_speed = _speed(teacher.nlp, teacher.run, texts[::4])
    gold = list(map(answers, dev))
    taught = gold
    if is_gold:
        inputs = [unannotated(doc, True, teacher.nlp.vocab) for doc in dev]
        taught = list(map(answers, teacher.label(inputs)))
    docs = student.pipe(input_for(student, doc, is_gold) for doc in dev)
    learned = [answers(teacher.move_answers(doc)) for doc in docs]
    is_accuracy = teacher.annotation != "spans" and not teacher.is_multilabel
    return Comparison(
        Figures(score(gold, taught) if is_gold else None, teacher_speed, sizes[0]),
        Figures(score(gold, learned) if is_gold else None, student_speed, sizes[1]),
        score(taught, learned),
        len(dev),
        "accuracy" if is_accuracy else "F1",
    )


def _speed(nlp: Language, run: Callable[[list[Doc]], Iterable[Doc]], texts: Sequence[str]) -> int:
    """Words per second from raw text."""
    list(run([nlp.make_doc("The first call packs the weights.")]))
    began = time.perf_counter()
    words = sum(map(len, run(list(map(nlp.make_doc, texts)))))
    return round(words / (time.perf_counter() - began))
