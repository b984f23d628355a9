"""The end of a distillation: the teacher beside the student, by score, speed and size."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from wasabi.tables import table

from ...analysis.errors.scores import Tally, micro_f1
from ...tasks.answers import Answer, Answers, Record
from .examples import StudentCorpus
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
        both, kind = (self.teacher, self.student), "texts that the student was not trained on"
        columns = {"": ["Teacher", "Student"]}
        if self.teacher.score is not None:
            columns[f"Dev {self.metric}"] = [f"{100 * (own.score or 0):.1f}" for own in both]
            kind = "dev texts"
        columns["Agreement"] = ["", f"{100 * self.agreement:.1f}"]
        columns["Words per second"] = [f"{own.words_per_second:,}" for own in both]
        columns["Size (MB)"] = [f"{own.bytes / 1e6:,.1f}" for own in both]
        aligns: Any = ["r" if title else "l" for title in columns]
        rows = table(list(zip(*columns.values(), strict=True)), list(columns), aligns=aligns)
        note = f"Measured on {self.texts:,} {kind}. Agreement is {self.metric} against the teacher."
        return f"{rows}{note}"


def compare(
    teacher: Teacher, student: Language, corpus: StudentCorpus, sizes: tuple[int, int]
) -> Comparison:
    """Score both models on the dev Docs, and time them on one shard.

    sizes: the teacher's and the student's, in bytes.
    """
    has_one_class = bool(teacher.classes) and not teacher.is_multilabel

    def answers(doc: Doc) -> Answers:
        if not (has_one_class and doc.cats):
            return teacher.task.gold(doc)
        # The best class is the answer, however unlikely. An intent's slots count beside it.
        best = Answer(0, len(doc.text), max(doc.cats, key=doc.cats.__getitem__))
        return {best: None} | (teacher.task.gold(doc) if teacher.target else {})

    def score(gold: Sequence[Answers], found: Sequence[Answers]) -> float:
        records = list(map(Record, (doc.text for doc in corpus.dev), gold, found))
        return round(micro_f1(Tally(records).counts()), 4)

    texts = [doc.text for doc in corpus.sample(teacher.nlp.vocab)]
    # The student is timed first, while its cache of words is as empty as a new worker's.
    student_speed = _speed(student, student.pipe, texts)
    teacher_speed = _speed(teacher.nlp, teacher.run, texts[::4])
    gold, is_gold = list(map(answers, corpus.dev)), corpus.is_dev_gold
    taught = list(map(answers, teacher.label_anew(corpus.dev))) if is_gold else gold
    docs = student.pipe(example.predicted for example in corpus.dev_examples(student))
    learned = [answers(teacher.move_answers(doc)) for doc in docs]
    return Comparison(
        Figures(score(gold, taught) if is_gold else None, teacher_speed, sizes[0]),
        Figures(score(gold, learned) if is_gold else None, student_speed, sizes[1]),
        score(taught, learned),
        len(corpus.dev),
        "F1" if teacher.finds_spans or teacher.is_multilabel else "accuracy",
    )


def _speed(nlp: Language, run: Callable[[list[Doc]], Iterable[Doc]], texts: Sequence[str]) -> int:
    """Words per second from raw text."""
    list(run([nlp.make_doc("The first call packs the weights.")]))
    began = time.perf_counter()
    words = sum(map(len, run(list(map(nlp.make_doc, texts)))))
    return round(words / (time.perf_counter() - began))
