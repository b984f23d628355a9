"""Entities, tags and categories in one form, so that one analysis serves them all."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from spacy.language import Language
from spacy.tokens import Doc, Span, Token
from spacy.training import Example
from tqdm import tqdm

from ...corpora.options import ReadOptions
from ...corpora.reader import read_docs, unannotated
from ...errors import CtxembError
from ...pipeline.tagger import SequenceTagger
from ...pipeline.targets import TokenTarget

_TASKS_BY_FACTORY = {"ner": "ner", "beam_ner": "ner", "entity_ruler": "ner", "tagger": "pos"}
_TASKS_BY_FACTORY |= {"textcat": "textcat", "textcat_multilabel": "textcat", "morphologizer": "pos"}


class Answer(NamedTuple):
    """A label on a run of characters. A category is one on the whole text."""

    start: int
    end: int
    label: str


# For one Doc, each answer with its confidence, if the pipeline gives one.
Answers = dict[Answer, float | None]


@dataclass(frozen=True)
class Run:
    name: str
    answers: list[Answers]
    words_per_second: float


def read_gold(
    nlp: Language, path: Path, task: str | None, column: int | None, encoding: str
) -> tuple[str, list[Doc]]:
    """Without a task: the first of the pipeline's, ours and later ones first, that the data has."""
    first_error = None
    for each in [task] if task else _tasks_of(nlp):
        try:
            docs = list(
                read_docs(path, nlp, ReadOptions(each, column, encoding, split_documents=True))
            )
        except CtxembError as error:
            first_error = first_error or error
            continue
        if any(gold_answers(doc, each, "tag") or gold_answers(doc, each, "pos") for doc in docs):
            return each, docs
    raise first_error or CtxembError(f"{path} has no labels that the pipeline sets. Pass --task.")


def _tasks_of(nlp: Language) -> list[str]:
    tasks = []
    for name in reversed(nlp.pipe_names):
        config = nlp.get_pipe_config(name)
        own = "pos" if config.get("target") in ("tag", "pos") else "ner"
        is_ours = config["factory"] == "ctxemb_tagger"
        tasks.append(own if is_ours else _TASKS_BY_FACTORY.get(config["factory"]))
    if not any(tasks) and {"ctxemb_srl", "spancat"} & set(nlp.pipe_factories.values()):
        raise CtxembError(
            "The pipeline sets roles or overlapping spans. `errors` is for entities, chunks, tags "
            "and categories."
        )
    return list(dict.fromkeys(filter(None, tasks))) or ["ner", "pos", "textcat"]


def token_attribute_of(nlp: Language, docs: Sequence[Doc]) -> str:
    """`tag_`, unless only `pos_` is both annotated and predicted."""
    sample = nlp(unannotated(next(doc for doc in docs if len(doc)), True))
    return (
        "tag"
        if sample.has_annotation("TAG") and any(d.has_annotation("TAG") for d in docs)
        else "pos"
    )


def gold_answers(doc: Doc, task: str, attribute: str) -> Answers:
    if task == "textcat":
        return {Answer(0, len(doc.text), label): None for label, v in doc.cats.items() if v >= 0.5}
    if task == "pos":
        return {_of_token(token, attribute): None for token in doc if getattr(token, attribute)}
    return {Answer(span.start_char, span.end_char, span.label_): None for span in doc.ents}


def predict(nlp: Language, name: str, gold: Sequence[Doc], task: str, attribute: str) -> Run:
    """On the data's own tokens and sentences. Answers where the data has no label are left out."""
    examples = [Example(unannotated(doc, True, nlp.vocab), doc) for doc in gold]
    list(nlp.pipe(example.predicted.copy() for example in examples[:2]))  # Packs the weights.
    began = time.perf_counter()
    docs = list(tqdm(nlp.pipe(eg.predicted for eg in examples), name, len(gold), delay=2))
    speed = sum(map(len, docs)) / (time.perf_counter() - began)
    labels = {answer.label for doc in gold for answer in gold_answers(doc, task, attribute)}
    tagger = _tagger_of(nlp, labels, task)
    attr = tagger.score_attr if tagger else None
    is_exclusive = "textcat_multilabel" not in nlp.pipe_factories.values()
    found = []
    for doc, reference in zip(docs, gold, strict=True):
        if task == "textcat":
            found.append(_categories(doc, reference, is_exclusive))
        elif task == "pos":
            tokens = [
                t for t in doc if getattr(t, attribute) and getattr(reference[t.i], attribute)
            ]
            found.append({_of_token(t, attribute): _confidence(t, attr) for t in tokens})
        else:
            spans = tagger.target.annotation(doc)[0] if tagger else doc.ents
            if tagger:  # As in its own score, labels that only other components know do not count.
                spans = [s for s in spans if s.label_ in labels or s.label_ in tagger.labels]
            spans = [s for s in spans if all(t.ent_iob for t in reference[s.start : s.end])]
            found.append(
                {Answer(s.start_char, s.end_char, s.label_): _confidence(s, attr) for s in spans}
            )
    return Run(name, found, speed)


def _tagger_of(nlp: Language, labels: set[str], task: str) -> Any:
    """Of our taggers for this kind of task, the last that knows most of the data's labels."""
    ours = [
        pipe
        for _, pipe in reversed(nlp.pipeline)
        if isinstance(pipe, SequenceTagger)
        and isinstance(pipe.target, TokenTarget) == (task == "pos")
        and labels.intersection(pipe.labels)
    ]
    return max(ours, key=lambda pipe: len(labels.intersection(pipe.labels)), default=None)


def _categories(doc: Doc, reference: Doc, is_exclusive: bool) -> Answers:
    if is_exclusive:
        chosen = sorted(doc.cats, key=doc.cats.__getitem__)[-1:]
    else:
        chosen = [label for label, v in doc.cats.items() if v >= 0.5 and label in reference.cats]
    return {Answer(0, len(doc.text), label): doc.cats[label] for label in chosen}


def _of_token(token: Token, attribute: str) -> Answer:
    return Answer(token.idx, token.idx + len(token), getattr(token, f"{attribute}_"))


def _confidence(item: Span | Token, attr: str | None) -> float | None:
    return item._.get(attr) if attr else None
