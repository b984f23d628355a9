"""Score `--task intent` on Snips, alone or beside a separate classifier and tagger.

    python -m project.intents --data DATA
    python -m project.intents --data DATA --per-intent 70 --separate

It calls `spacy_ctxemb.train` with no dev data. `--separate` also compares the time for one
utterance and the size with those of the tagger, so give it an idle machine.
"""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import spacy
import typer
from spacy.language import Language
from spacy.tokens import Doc

import spacy_ctxemb
from spacy_ctxemb.analysis.errors import score_pipeline
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs

from . import RESULTS
from .provenance import write_result

_TIMED_TEXTS, _ROUNDS = 200, 5


def read(folder: Path, task: str, per_intent: int | None = None) -> list[Doc]:
    """The utterances of one part of Snips, or the first few of each intent."""
    nlp = spacy.blank("en")
    by_intent = defaultdict(list)
    intents = read_docs(folder, nlp, ReadOptions("textcat"))
    for doc, own in zip(read_docs(folder, nlp, ReadOptions(task)), intents, strict=True):
        by_intent[max(own.cats, key=own.cats.__getitem__)].append(doc)
    return [doc for docs in by_intent.values() for doc in docs[:per_intent]]


def score(nlp: Language, folder: Path, task: str) -> dict[str, float]:
    """Those of the intent accuracy, the slot F1 and the share wholly right that the task has."""
    scores = score_pipeline(nlp, read(folder, task), task)
    shares = {"intents" if task == "textcat" else "slots": scores.f1}
    if scores.intents and scores.wholly_right:
        shares |= {"intents": scores.intents.f1, "wholly_right": scores.wholly_right.value}
    return {name: round(100 * share, 2) for name, share in shares.items()}


def cost_ratios(ours: Language, tagger: Language, texts: Sequence[str]) -> dict[str, float]:
    """Our time for one text at a time, and our size, as multiples of the tagger's."""
    seconds: list[list[float]] = [[], []]
    for _ in range(_ROUNDS):
        for nlp, own in zip((ours, tagger), seconds, strict=True):
            start = time.perf_counter()
            for text in texts:
                nlp(text)
            own.append(time.perf_counter() - start)
    return {
        "time": round(min(seconds[0]) / min(seconds[1]), 2),
        "size": round(len(ours.to_bytes()) / len(tagger.to_bytes()), 2),
    }


def main(
    data: Path = typer.Option(help="The folder of the corpora."),
    per_intent: int | None = typer.Option(None, help="Default: all of the training data."),
    separate: bool = typer.Option(False, "--separate", help="Also train the two halves apart."),
    seed: int = 0,
    dev_only: bool = typer.Option(False, help="Score the dev part, and record nothing."),
    results: Path = typer.Option(RESULTS),
) -> None:
    """Print the scores, and record them in `project/results/`."""
    scored = data / "snips" / ("valid" if dev_only else "test")
    result: dict[str, Any] = {}
    pipelines = {}
    for task in ("intent", "ner", "textcat") if separate else ("intent",):
        docs, start = read(data / "snips" / "train", task, per_intent), time.process_time()
        pipelines[task] = spacy_ctxemb.train(docs, task=task, seed=seed, quiet=True)
        minutes = round((time.process_time() - start) / 60, 1)
        result[task] = score(pipelines[task], scored, task) | {"cpu_minutes": minutes}
    if separate:
        texts = [doc.text for doc in read(scored, "ner")]
        sample = texts[:: len(texts) // _TIMED_TEXTS]
        result["ratios"] = cost_ratios(pipelines["intent"], pipelines["ner"], sample)
    print(json.dumps(result))
    if not dev_only:
        name = f"snips-{per_intent or 'all'}-seed{seed}.json"
        write_result(results / name, result, "--preset balanced", seed)


if __name__ == "__main__":
    typer.run(main)
