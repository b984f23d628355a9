"""A pipeline's scores and mistakes on labelled data, as a report for a terminal or a browser."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ...corpora.classes import MOST_LISTED_LABELS
from ...corpora.options import Column, ReadOptions
from ...corpora.passages import learned_from_passages
from ...corpora.reader import read_docs
from ...errors import CtxembError
from ...io.files import DEFAULT_ENCODING
from ...pipeline.switches import set_precision
from ...tasks import get_task, tasks_of
from ...tasks.answers import Answer, Record
from ...tasks.task import Task
from ...text.languages import load_pipeline
from ...text.pairs import texts_of
from .page import render_records
from .predicting import Run, predict, predict_records, seen_names
from .report import ErrorReport, make_report
from .scores import Scores, score_records
from .terminal import render_scores

__all__ = [
    "Answer",
    "ErrorReport",
    "Record",
    "Scores",
    "analyse_errors",
    "predict_records",
    "render_records",
    "render_scores",
    "score_pipeline",
    "score_records",
    "seen_names",
]


def score_pipeline(nlp: Language, gold: Iterable[Doc | Example], task: str) -> Scores:
    """Run a pipeline on labelled Docs or Examples, and score it."""
    return score_records(predict_records(nlp, gold, task), task)


def analyse_errors(
    pipeline: str | Path,
    data: str | Path,
    *,
    train: str | Path | None = None,
    against: str | Path | None = None,
    task: str | None = None,
    precision: str | None = None,
    against_precision: str | None = None,
    column: Column = None,
    gpu_id: int = -1,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
    text_column: Column = None,
    sentence_column: Column = None,
) -> ErrorReport:
    """Run a saved pipeline on a labelled file, and report what it gets wrong.

    The arguments are the command's options. With `against_precision` and no `against`, the
    pipeline is compared with itself in that precision.
    """
    tasks = [get_task(task)] if task else []
    if gpu_id >= 0:
        from ...nn.devices import select_device  # It needs torch.

        select_device(gpu_id)
    nlp = load_pipeline(pipeline)
    tasks = tasks or tasks_of(nlp)
    options = ReadOptions(
        tasks[0].reads,
        column,
        encoding,
        split_documents=not learned_from_passages(nlp),
        format=format,
        text_column=text_column,
        sentence_column=sentence_column,
    )
    found, docs = _read_gold(nlp, Path(data), tasks, options)
    judged = found.for_pipeline(nlp, docs)
    seen = None
    if train:
        seen = seen_names(_read_gold(nlp, Path(train), [found], options)[1], found.name)

    def run(name: str | Path, chosen: str | None) -> Run:
        own = nlp if name == pipeline and not chosen else load_pipeline(name)
        if chosen:
            set_precision(own, chosen)
        return predict(own, f"{name} ({chosen})" if chosen else str(name), docs, judged)

    first = run(pipeline, precision)
    other = run(against or pipeline, against_precision) if against or against_precision else None
    report = make_report(judged, first, other, seen)
    if judged.reads_pairs:
        return replace(report, first_texts=[texts_of(doc)[0].text for doc in docs])
    return report


def _read_gold(
    nlp: Language, path: Path, tasks: list[Task], options: ReadOptions
) -> tuple[Task, list[Doc]]:
    """The first of the tasks for which a file has labels, and the file's Docs."""
    first_error = None
    for task in tasks:
        own = options.anew(task=task.reads)
        try:
            docs = _without_zeros(read_docs(path, nlp, own))
        except CtxembError as error:
            first_error = first_error or error
            continue
        if any(half.gold(doc) for half in (task, task.class_task) if half for doc in docs):
            return task, docs
    raise first_error or CtxembError(f"{path} has no labels that the pipeline sets. Pass --task.")


def _without_zeros(docs: Iterable[Doc]) -> list[Doc]:
    """If all Docs list the same very many classes, each keeps only those that apply to it."""
    kept: list[Doc] = []
    shortened: list[Doc] = []
    zeros: dict[str, float] = {}
    is_uniform = True
    for doc in docs:
        kept.append(doc)
        zeros = zeros or dict.fromkeys(doc.cats, 0.0)
        if doc.cats and doc.cats.keys() != zeros.keys():
            is_uniform = False
        elif len(doc.cats) > MOST_LISTED_LABELS:
            doc.cats = {label: value for label, value in doc.cats.items() if value}
            shortened.append(doc)
    if not is_uniform:
        # The texts were asked different questions, so a zero is not the same as no answer.
        for doc in shortened:
            doc.cats = zeros | doc.cats
    return kept
