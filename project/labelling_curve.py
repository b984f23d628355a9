"""Simulate rounds of labelling, with the texts chosen by `ctxemb suggest` and at random.

OMP_NUM_THREADS=1 python -m project.labelling_curve wnut17 --data DATA --batch 2000

The corpus's own labels stand in for the labeller. Both ways start from the same random batch, and
each round trains the light model of `ctxemb review` from scratch. A batch is counted in words for
a tagger, so that choosing long sentences gains nothing, and in texts for a classifier. It writes
`project/results/suggest-NAME-seedN.json`.
"""

import json
import random
from collections.abc import Iterable
from pathlib import Path

import typer
from spacy.language import Language
from spacy.tokens import Doc

from spacy_ctxemb.analysis.errors import score_pipeline
from spacy_ctxemb.workflows.cross_prediction import fold_config
from spacy_ctxemb.workflows.fitting import fit
from spacy_ctxemb.workflows.frozen_vectors import FrozenVectors
from spacy_ctxemb.workflows.model_choice import ModelChoice
from spacy_ctxemb.workflows.suggest import suggest
from spacy_ctxemb.workflows.training_data import LabelledData

from . import RESULTS
from .corpora import CORPORA
from .planted_faults import read_part
from .provenance import write_result


def _suggested(nlp: Language, pool: list[Doc], top: int) -> list[Doc]:
    by_text = {doc.text: doc for doc in pool}
    return [by_text[item.text] for item in suggest(nlp, list(by_text), top=top).items]


def _first(docs: Iterable[Doc], budget: int, *, in_words: bool) -> list[Doc]:
    taken = []
    for doc in docs:
        if (budget := budget - (len(doc) if in_words else 1)) < 0:
            break
        taken.append(doc)
    return taken


def main(
    name: str,
    data: Path = typer.Option(help="The folder of the corpora."),
    size: int = typer.Option(2000, help="How many records of the training file to choose from."),
    batch: int = typer.Option(100, help="The words or texts that each round labels."),
    rounds: int = typer.Option(3, help="The rounds after the first, random batch."),
    seeds: int = typer.Option(3),
    preset: str = typer.Option("balanced"),
    results: Path = typer.Option(RESULTS),
) -> None:
    """Write both curves for each seed."""
    corpus, shared = CORPORA[name], FrozenVectors()
    docs, test = read_part(name, data, 0, size), read_part(name, data, 2)
    in_words = corpus.task != "textcat"

    def trained(labelled: list[Doc], seed: int) -> tuple[Language, float]:
        own = LabelledData(corpus.task, labelled, list(range(len(labelled))))
        config = fold_config(own, ModelChoice(preset, corpus.lang))
        config["system"]["seed"] = seed
        nlp = fit(config, labelled, title=None, frozen_vectors=shared).nlp
        return nlp, round(100 * score_pipeline(nlp, test, corpus.task).f1, 2)

    for seed in range(seeds):
        shuffled = random.Random(seed).sample(docs, len(docs))
        start = _first(shuffled, batch, in_words=in_words)
        first = trained(start, seed)
        curves: dict[str, dict[str, float]] = {}
        for way in ("random", "suggest"):
            (nlp, score), labelled = first, list(start)
            curves[way] = {"1": score}
            for batches in range(2, rounds + 2):
                taken = set(map(id, labelled))
                pool = [doc for doc in shuffled if id(doc) not in taken]
                order = _suggested(nlp, pool, min(batch, 500)) if way == "suggest" else pool
                labelled += _first(order, batch, in_words=in_words)
                nlp, curves[way][str(batches)] = trained(labelled, seed)
        print(name, seed, json.dumps(curves), flush=True)
        path = results / f"suggest-{name}-seed{seed}.json"
        write_result(path, curves, f"review's model, --preset {preset}", seed)


if __name__ == "__main__":
    typer.run(main)
