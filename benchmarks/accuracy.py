"""Train a preset as a user would, with nothing changed, and score it on the test data."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import spacy
import srsly
from spacy.tokens import Doc, DocBin

import spacy_ctxemb
from spacy_ctxemb.analysis.errors import analyse_errors

from . import poleval
from .corpora import CORPORA, CROSSNER, prepared, read_docs, read_queries, sample_text
from .results import Figures
from .settings import Benchmark, Settings

_CASES = {"lower": str.lower, "capitals": str.upper, "title": str.title}


class Stopwatch:
    """Counts processor time, which with one thread holds for one core even on a busy machine."""

    def __init__(self) -> None:
        self._start = time.process_time()

    def minutes(self) -> float:
        """The time since it was made."""
        return round((time.process_time() - self._start) / 60, 1)


def percent(share: float) -> float:
    """A score as it is recorded."""
    return round(100 * share, 2)


def score_file(pipeline: Path, test: Path, task: str) -> float:
    """The F1 or the accuracy that `ctxemb errors` prints."""
    return percent(analyse_errors(pipeline, test, task=task).details.f1)


def score_queries(docs: Sequence[Doc], records: Sequence[dict[str, str]]) -> float:
    """The accuracy of the best class in `doc.cats`."""
    best = [max(doc.cats, key=doc.cats.__getitem__) for doc in docs]
    return percent(fmean(own == each["label"] for own, each in zip(best, records, strict=True)))


@dataclass(frozen=True)
class Run:
    """teacher: a Hugging Face id, or the name of another run. It makes this one a distillation.

    texts: for each file of raw text, how many of its words the teacher labels.
    """

    corpus: str
    preset: str
    uses_vectors: bool = False
    teacher: str | None = None
    texts: dict[str, int] = field(default_factory=dict)


_FEW_POSTS = {"raw-social/wnut17-raw.txt.xz": 90_000, "raw-social/goemotions.txt.xz": 50_000}
_POSTS = {"raw-social/wnut17-raw.txt.xz": 550_000, "raw-social/goemotions.txt.xz": 350_000}
_NEWS = {"raw-news/reuters.txt.xz": 200_000, "raw-news/abc.txt.xz": 100_000}
_REVIEWS = {"raw-reviews/imdb-unsup.txt.xz": 200_000}
_SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_PLAIN_RUNS = {
    "small": ("crossner-ai",),
    "balanced": (*CROSSNER, "wnut17", "conll2000", "sst2", "imdb", "snli", "litbank", "poleval"),
    "accurate": (*CROSSNER, "conll2000", "dutch"),
}
_RUNS = {
    **{
        f"{corpus}-{preset}": Run(corpus, preset)
        for preset, corpora in _PLAIN_RUNS.items()
        for corpus in corpora
    },
    "wnut17-small": Run("wnut17", "small", uses_vectors=True),
    "squad-small": Run("squad", "small", uses_vectors=True),
    "wnut17-accurate": Run("wnut17", "accurate", uses_vectors=True),
    "wnut17-balanced-distilled": Run("wnut17", "balanced", True, "wnut17-accurate", _FEW_POSTS),
    # The student of `accurate` is nearly as good a teacher, and labels twenty times as fast.
    "wnut17-fast": Run("wnut17", "fast", teacher="wnut17-balanced-distilled", texts=_POSTS),
    "conll2000-fast": Run("conll2000", "fast", teacher="conll2000-balanced", texts=_NEWS),
    "sst2-fast": Run("sst2", "fast", teacher=_SENTIMENT, texts=_REVIEWS),
}


def _on_corpus(name: str, settings: Settings) -> Figures:
    run, folder = _RUNS[name], settings.out / name
    corpus = CORPORA[run.corpus]
    train, dev, test = prepared(run.corpus, settings)
    options = _options(name, settings)
    options.update(task=corpus.task, lang=corpus.lang)
    # CrossNER's dev files are larger than a user with so few labels would have.
    options["dev"] = None if run.corpus in CROSSNER else dev
    options["vectors"] = settings.vectors if run.uses_vectors else None

    watch = Stopwatch()
    if run.teacher is None:
        spacy_ctxemb.train(train, preset=run.preset, **options)
    else:
        teacher = settings.trained(run.teacher) if run.teacher in _RUNS else run.teacher
        texts = sample_text(run.texts, settings)
        spacy_ctxemb.distill(teacher, texts, train=train, config=run.preset, **options)
    minutes = watch.minutes()

    if run.corpus == "poleval":
        records = list(srsly.read_jsonl(test.with_suffix(".txt")))
        figures = {"score": percent(poleval.score(spacy.load(folder), records))}
    else:
        figures = {"score": score_file(folder, test, corpus.task)}
    if run.corpus in CROSSNER and run.preset == "balanced":
        for case, change in _CASES.items():
            figures[case] = score_file(folder, _respelled(test, case, change), corpus.task)
    return figures | {"minutes": minutes}


def _respelled(path: Path, case: str, change: Callable[[str], str]) -> Path:
    """Write a file's entities again, with each word in another letter case."""
    changed = DocBin()
    for doc in read_docs(path, "ner"):
        words = [change(token.text) for token in doc]
        copy = Doc(doc.vocab, words, [bool(token.whitespace_) for token in doc])
        annotation: Any = doc.to_array(["SENT_START", "ENT_IOB", "ENT_TYPE"])
        changed.add(copy.from_array(["SENT_START", "ENT_IOB", "ENT_TYPE"], annotation))
    changed.to_disk(output := path.with_stem(f"{path.stem}-{case}"))
    return output


def _on_queries(corpus: str, sample: str, preset: str, settings: Settings) -> Figures:
    """sample: the labelled texts of each class, or "0-texts" for none beside the raw ones."""
    everything, test = (read_queries(corpus, part, settings) for part in ("train", "test"))
    records = None if sample.startswith("0") else read_queries(corpus, f"train-{sample}", settings)
    watch = Stopwatch()
    nlp = spacy_ctxemb.train(
        records,
        task="textcat",
        labels=sorted({record["label"] for record in everything}),
        texts=[record["text"] for record in everything] if sample == "0-texts" else None,
        preset=preset,
        lang="en",
        **_options(f"{corpus}-{sample}-{preset}", settings),
    )
    minutes = watch.minutes()

    docs = list(nlp.pipe(record["text"] for record in test))
    figures = {
        "score": score_queries(docs, test),
        "answered": percent(fmean(doc._.ctxemb_label is not None for doc in docs)),
    }
    if corpus == "clinc150":
        classless = nlp.pipe(each["text"] for each in read_queries(corpus, "none-test", settings))
        figures["declined"] = percent(fmean(doc._.ctxemb_label is None for doc in classless))
    return figures | {"minutes": minutes}


def _on_snips(name: str, per_intent: int | None, settings: Settings) -> Figures:
    """Train on the first utterances of each intent, or on all."""
    by_intent = defaultdict(list)
    for doc in read_docs(settings.data / "snips" / "train", "intent"):
        by_intent[max(doc.cats, key=doc.cats.__getitem__)].append(doc)
    docs = [doc for own in by_intent.values() for doc in own[:per_intent]]
    watch = Stopwatch()
    spacy_ctxemb.train(docs, task="intent", **_options(name, settings))
    minutes = watch.minutes()

    report = analyse_errors(settings.out / name, settings.data / "snips" / "test", task="intent")
    assert report.intents is not None
    intents, slots = percent(report.intents.details.f1), percent(report.details.f1)
    return {"intents": intents, "slots": slots, "minutes": minutes}


def _options(name: str, settings: Settings) -> dict[str, Any]:
    return {"output": settings.out / name, "seed": settings.seed, "force": True}


BENCHMARKS: dict[str, Benchmark] = {
    **{name: partial(_on_corpus, name) for name in _RUNS},
    **{
        f"{corpus}-{sample}-{preset}": partial(_on_queries, corpus, sample, preset)
        for corpus in ("banking77", "clinc150")
        for sample in ("0", "0-texts", "5", "10")
        for preset in ("balanced", "accurate")
    },
    "snips-70-balanced": partial(_on_snips, "snips-70-balanced", 70),
    "snips-all-balanced": partial(_on_snips, "snips-all-balanced", None),
}
