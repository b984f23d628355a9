"""Reading the labelled data for a report, and finding out which task it is for."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ...corpora.options import ReadOptions
from ...corpora.reader import read_docs
from ...errors import CtxembError
from ...pipeline.switches import reads_pairs
from .answers import gold_answers

_TASKS_BY_FACTORY = {
    **dict.fromkeys(("ner", "beam_ner", "entity_ruler", "ctxemb_tagger"), "ner"),
    **dict.fromkeys(("tagger", "morphologizer"), "pos"),
    **dict.fromkeys(("textcat", "textcat_multilabel", "ctxemb_textcat"), "textcat"),
    **dict.fromkeys(("spancat", "spancat_singlelabel", "ctxemb_spancat"), "spancat"),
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
            docs = list(read_docs(path, nlp, replace(options, task=each, counts=Counter())))
        except CtxembError as error:
            first_error = first_error or error
            continue
        if any(gold_answers(doc, each, "tag") or gold_answers(doc, each, "pos") for doc in docs):
            return each, docs
    raise first_error or CtxembError(f"{path} has no labels that the pipeline sets. Pass --task.")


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
