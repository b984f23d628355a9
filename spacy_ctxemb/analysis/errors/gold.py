"""Reading the labelled data for a report, and finding out which task it is for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ...corpora.options import ReadOptions
from ...corpora.reader import read_docs
from ...errors import CtxembError
from ...pipeline.switches import reads_pairs
from ...tasks import get_task
from .answers import gold_answers

_MOST_LISTED_LABELS = 100
_TASKS_BY_FACTORY = {
    **dict.fromkeys(("ner", "beam_ner", "entity_ruler", "ctxemb_tagger"), "ner"),
    **dict.fromkeys(("tagger", "morphologizer"), "pos"),
    **dict.fromkeys(("textcat", "textcat_multilabel", "ctxemb_textcat"), "textcat"),
    **dict.fromkeys(("spancat", "spancat_singlelabel", "ctxemb_spancat"), "spancat"),
    "ctxemb_intent": "intent",
    "ctxemb_srl": "srl",
    "ctxemb_qa": "qa",
    "ctxemb_coref": "coref",
}


def read_gold(
    nlp: Language, path: Path, task: str | None, options: ReadOptions
) -> tuple[str, list[Doc]]:
    """The task and the annotated Docs of a file, read with `options` except for their task.

    Without a `task`, the tasks of the pipeline's components are tried from the last component to
    the first, and the first for which the file has labels is taken.
    """
    first_error = None
    for each in [task] if task else _tasks_of(nlp):
        try:
            docs = _without_zeros(
                read_docs(path, nlp, replace(options, task=each, counts=Counter()))
            )
        except CtxembError as error:
            first_error = first_error or error
            continue
        if any(_has_answers(doc, each) for doc in docs):
            return each, docs
    raise first_error or CtxembError(f"{path} has no labels that the pipeline sets. Pass --task.")


def _has_answers(doc: Doc, task: str) -> bool:
    if get_task(task).annotation == "intents" and any(doc.cats.values()):
        return True
    return bool(gold_answers(doc, task, "tag") or gold_answers(doc, task, "pos"))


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
        elif len(doc.cats) > _MOST_LISTED_LABELS:
            doc.cats = {label: value for label, value in doc.cats.items() if value}
            shortened.append(doc)
    if not is_uniform:
        # The texts were asked different questions, so a zero is not the same as no answer.
        for doc in shortened:
            doc.cats = zeros | doc.cats
    return kept


def _tasks_of(nlp: Language) -> list[str]:
    tasks = []
    for name, pipe in reversed(nlp.pipeline):
        config = nlp.get_pipe_config(name)
        task = _TASKS_BY_FACTORY.get(config["factory"])
        if config.get("target") in ("tag", "pos"):
            task = "pos"
        elif task == "textcat" and reads_pairs(pipe):
            task = "pair"
        tasks.append(task)
    return list(dict.fromkeys(filter(None, tasks))) or ["ner", "pos", "textcat"]
