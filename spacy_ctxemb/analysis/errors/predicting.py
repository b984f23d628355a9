"""Running a pipeline on labelled data, for a record of each text's gold and predicted answers."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch

from ...io.terminal import progress_bar
from ...tasks import get_task
from ...tasks.answers import Record, text_key
from ...tasks.task import Task

_LONGEST_WARM_UP = 2000
# Each predicted Doc has a value for every class, and a batch holds no more than this many.
_MOST_VALUES = 200_000


@dataclass(frozen=True)
class Run:
    """What one pipeline answered for each Doc, and how fast it was."""

    name: str
    records: list[Record]
    words_per_second: float


def predict_records(
    nlp: Language, gold: Iterable[Doc | Example], task: str, *, progress: bool = True
) -> list[Record]:
    """Run a pipeline on labelled data, and return a record for each Doc, in order.

    A Doc is predicted from its own tokens and sentences, and an Example from a copy of its
    `predicted` side. Neither is changed. With `progress`, a long run shows a bar.
    """
    items = list(gold)
    judged = get_task(task).for_pipeline(nlp, _references(items))
    return predict(nlp, "Predicting", items, judged, progress=progress).records


def predict(
    nlp: Language, name: str, gold: Sequence[Doc | Example], task: Task, *, progress: bool = True
) -> Run:
    """Run and time a pipeline. Only one batch of predicted Docs is in memory at a time."""

    def input_of(item: Doc | Example) -> Doc:
        return task.input_for(item, nlp.vocab) if isinstance(item, Doc) else item.predicted.copy()

    judge = task.judge(nlp, _references(gold))
    # The first call packs the weights, which should not count as time spent on the text.
    list(nlp.pipe(doc for doc in map(input_of, gold[:2]) if len(doc) <= _LONGEST_WARM_UP))
    labels = sum(map(len, nlp.pipe_labels.values()))
    size = max(1, min(nlp.batch_size, _MOST_VALUES // max(labels, 1)))
    records: list[Record] = []
    words, seconds = 0, 0.0
    shown = progress_bar(name if progress else None, gold, leave=False)
    for batch in minibatch(shown, size):  # type: ignore[no-untyped-call]
        inputs = list(map(input_of, batch))
        began = time.perf_counter()
        docs = list(nlp.pipe(inputs))
        seconds += time.perf_counter() - began
        words += sum(map(len, docs))
        records += map(judge, docs, _references(batch))
    return Run(name, records, words / seconds if seconds else 0.0)


def seen_names(docs: Iterable[Doc], task: str) -> set[str]:
    """The names that training Docs mark, or for a task of tags their words, for `score_records`."""
    seen: set[str] = set()
    for doc in docs:
        text = doc.text
        seen.update(text_key(text[a.start : a.end]) for a in get_task(task).gold(doc))
    return seen


def _references(gold: Sequence[Doc | Example]) -> list[Doc]:
    return [item if isinstance(item, Doc) else item.reference for item in gold]
