"""Train a preset as a user would, and write its figures to `project/results/NAME.json`.

OMP_NUM_THREADS=1 python -m project.presets wnut17-balanced --data DATA --seed 0

A run calls `spacy_ctxemb.train` or `spacy_ctxemb.distill`, and changes nothing in the preset. Times
are processor time, so with one thread they hold for one core.
"""

import json
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import srsly
import typer
from spacy.language import Language
from spacy.tokens import Doc, DocBin

import spacy_ctxemb
from spacy_ctxemb.corpora.text import read_passages
from spacy_ctxemb.io.saved_pipelines import pipeline_files

from . import RESULTS, poleval
from .corpora import CORPORA, PARTS, SQUAD_SAMPLE
from .provenance import write_result
from .run import score


@dataclass(frozen=True)
class Run:
    """teacher: a Hugging Face id, or the name of another run. It makes this one a distillation.

    texts: for each file of raw text, how many of its words the teacher labels.
    scored: how many random items of the test data are scored, where all would take too long.
    has_few_labels: train without the dev file, which is larger than a user would have.
    """

    corpus: str
    preset: str
    uses_vectors: bool = False
    teacher: str | None = None
    texts: dict[str, int] = field(default_factory=dict)
    scored: int | None = None
    has_few_labels: bool = False


_FEW_POSTS = {"raw-social/wnut17-raw.txt.xz": 90_000, "raw-social/goemotions.txt.xz": 50_000}
_POSTS = {"raw-social/wnut17-raw.txt.xz": 550_000, "raw-social/goemotions.txt.xz": 350_000}
_NEWS = {"raw-news/reuters.txt.xz": 200_000, "raw-news/abc.txt.xz": 100_000}
_REVIEWS = {"raw-reviews/imdb-unsup.txt.xz": 200_000}
_SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_CASES = {"lower": str.lower, "capitals": str.upper, "title": str.title}

RUNS = {
    **{
        f"{name}-balanced": Run(name, "balanced")
        for name in ("wnut17", "conll2000", "sst2", "imdb")
    },
    **{f"{name}-accurate": Run(name, "accurate") for name in ("conll2000", "sst5", "dutch")},
    **{f"{name}-balanced": Run(name, "balanced") for name in ("snli", "litbank", "poleval")},
    **{
        f"crossner-{topic}-{preset}": Run(f"crossner-{topic}", preset, has_few_labels=True)
        for topic in ("ai", "music", "science")
        for preset in ("balanced", "accurate")
    },
    "snli1000-balanced": Run("snli-1000", "balanced", scored=2000),
    "squad-balanced": Run("squad", "balanced", scored=SQUAD_SAMPLE),
    **{
        f"{name}-small": Run(name, "small", uses_vectors=True)
        for name in ("snli", "squad", "litbank")
    },
    "wnut17-small": Run("wnut17", "small", uses_vectors=True),
    "wnut17-balanced-vectors": Run("wnut17", "balanced", uses_vectors=True),
    "wnut17-accurate": Run("wnut17", "accurate", uses_vectors=True),
    "wnut17-balanced-distilled": Run("wnut17", "balanced", True, "wnut17-accurate", _FEW_POSTS),
    # The student of `accurate` is nearly as good a teacher, and labels twenty times as fast.
    "wnut17-fast": Run("wnut17", "fast", False, "wnut17-balanced-distilled", _POSTS),
    "conll2000-fast": Run("conll2000", "fast", teacher="conll2000-balanced", texts=_NEWS),
    "sst2-fast": Run("sst2", "fast", teacher=_SENTIMENT, texts=_REVIEWS),
}


def sample_of(data: Path, texts: dict[str, int]) -> Iterator[str]:
    """Random passages of each file, up to its number of words. Some files are sorted by source."""
    for name, words in texts.items():
        passages = list(read_passages([data / name]))
        for passage in random.Random(0).sample(passages, len(passages)):
            yield passage
            if (words := words - len(passage.split())) <= 0:
                break


def _train(name: str, data: Path, out: Path, paths: list[Path], **settings: Any) -> Language:
    run = RUNS[name]
    corpus = CORPORA[run.corpus]
    settings |= {"task": corpus.task, "dev": paths[1], "lang": corpus.lang, "output": out / name}
    if run.has_few_labels:
        settings["dev"] = None
    if run.teacher is None:
        return spacy_ctxemb.train(paths[0], preset=run.preset, force=True, **settings)
    teacher = out / run.teacher if run.teacher in RUNS else run.teacher
    # With `resume`, a run that was stopped goes on.
    settings |= {"train": paths[0], "config": run.preset, "resume": True}
    return spacy_ctxemb.distill(teacher, sample_of(data, run.texts), **settings)


def _in_case(nlp: Language, path: Path, case: str) -> Path:
    """Write a file's entities again, with each word in one of `_CASES`."""
    changed = DocBin()
    for doc in DocBin().from_disk(path).get_docs(nlp.vocab):
        words = [_CASES[case](token.text) for token in doc]
        copy = Doc(nlp.vocab, words, [bool(token.whitespace_) for token in doc])
        annotation: Any = doc.to_array(["SENT_START", "ENT_IOB", "ENT_TYPE"])
        changed.add(copy.from_array(["SENT_START", "ENT_IOB", "ENT_TYPE"], annotation))
    changed.to_disk(output := path.with_stem(f"{path.stem}-{case}"))
    return output


def main(
    name: str,
    data: Path = typer.Option(help="The folder of the corpora."),
    seed: int = typer.Option(0),
    vectors: str = typer.Option("en_core_web_lg", help="For the runs that use static vectors."),
    out: Path = typer.Option(Path("out")),
    results: Path = typer.Option(RESULTS),
    test: bool = typer.Option(True, help="Score the test data. Turn it off while tuning."),
    cases: bool = typer.Option(False, help="Score entities in the other letter cases too."),
) -> None:
    """Train one run of `RUNS`, and score it."""
    run = RUNS[name]
    corpus, folder = CORPORA[run.corpus], out / "corpus" / run.corpus
    paths = [folder / f"{part}.spacy" for part in PARTS]
    if not all(path.exists() for path in paths):
        corpus.prepare(data, folder)
    began = time.process_time()
    nlp = _train(name, data, out, paths, seed=seed, vectors=vectors if run.uses_vectors else None)
    figures: dict[str, Any] = {
        "minutes": round((time.process_time() - began) / 60, 1),
        "megabytes": round(sum(file.stat().st_size for file in pipeline_files(out / name)) / 1e6),
    }
    if run.teacher:
        figures["distillation"] = nlp.meta["report"]
    elif not run.has_few_labels:
        figures["dev"] = round(100 * nlp.meta["report"]["dev"]["f1"], 2)
    if test:
        if run.corpus == "poleval":
            figures["test"] = poleval.score(nlp, list(srsly.read_jsonl(folder / "test.txt")))
        else:
            figures["test"] = score(nlp, paths[2], corpus.task, sample=run.scored)
        for case in _CASES if cases else ():
            figures[case] = score(nlp, _in_case(nlp, paths[2], case), corpus.task)["score"]
        path = results / f"{name}{f'-seed{seed}' if seed else ''}.json"
        write_result(path, figures, f"--preset {run.preset}", seed)
    print(name, json.dumps(figures))


if __name__ == "__main__":
    typer.run(main)
