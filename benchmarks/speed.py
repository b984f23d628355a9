"""Speed, memory and size, from raw text to the answers. Each model gets a process on one core."""

import json
import os
import random
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import median, median_low
from typing import Any

import spacy

from . import worker
from .corpora import read_lines, read_queries
from .results import ROOT, Figures
from .settings import Benchmark, BenchmarkError, Settings
from .worker import Job

_NEWS_FILE, _NEWS_TEXTS = "raw-news/abc.txt.xz", 4000
_SECONDS, _TRIAL_SECONDS = 6.0, 0.7
_STARTS, _SHORT_TEXTS, _SHORT_WORDS = 5, 200, range(8, 21)
# The models whose ratio to spaCy's NER is wanted, each with its number of turns.
_ROUNDS = {
    "conll2000-fast": 3,
    "wnut17-balanced": 3,
    "crossner-ai-small": 1,
    "crossner-ai-accurate": 1,
}
# The NER of spaCy's trained pipelines has its own embeddings, so it needs none of these.
_BESIDE_NER = ["tok2vec", "tagger", "parser", "senter", "attribute_ruler", "lemmatizer"]


@dataclass(frozen=True)
class System:
    """library: the module in `peers` that runs the model, or "spacy".

    packages: what a user installs for it.
    batch_sizes, variants: what is tried, to time a peer at its fastest. Ours run as they are saved.
    """

    library: str
    packages: tuple[str, ...]
    batch_sizes: tuple[int | None, ...] = (None,)
    variants: tuple[Job, ...] = ({},)


_OURS = System("spacy", ("spacy-ctxemb",))
_SPACY = System("spacy", ("spacy",), (16, 32, 64, 256), ({"use_blis": True}, {"use_blis": False}))
_SPACY_DEFAULT = System("spacy", ("spacy",))
_SYSTEMS = {
    "spacy": _SPACY,
    "huggingface": System("huggingface", ("transformers", "torch"), (4, 16, 64)),
    "flair": System("flair", ("flair",), (4, 16, 64)),
    "regression": System("sentence_encoder", ("sentence-transformers",), (16, 64, 256)),
}


def run_worker(job: Job, settings: Settings) -> Job:
    """A worker's answer, with the time on the clock from its start to its first answer."""
    if job["library"] == "spacy" and settings.plain_python:
        # With -I it sees only what is installed there, and not this copy of the library.
        command = [str(settings.plain_python.absolute()), "-I", worker.__file__]
    else:
        command = [sys.executable, "-m", worker.__name__]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=one_thread
    ) as process:
        assert process.stdin and process.stdout
        json.dump(job, process.stdin)
        process.stdin.close()
        times = {line.strip(): time.perf_counter() - start for line in process.stdout}
    if process.returncode:
        raise BenchmarkError(f"The worker for {job['model']} failed. Its error is above.")
    answer: Job = json.loads(list(times)[-1])
    return answer | {"start_seconds": times[worker.READY]}


def _words_per_second(run: Job) -> float:
    """Words are spaCy's tokens, for every library."""
    words = sum(map(len, spacy.blank("en").pipe(run["texts"])))
    return float(words / run["seconds"])


def _fastest_setting(job: Job, system: System, settings: Settings) -> Job:
    trials = []
    for variant in system.variants:
        trial = job | variant | {"batch_sizes": system.batch_sizes, "seconds": _TRIAL_SECONDS}
        for run in run_worker(trial, settings)["runs"]:
            trials.append((_words_per_second(run), variant | {"batch_sizes": [run["batch_size"]]}))
    return max(trials, key=lambda trial: trial[0])[1]


def measure(
    system: System, model: Path | str, texts: list[str], settings: Settings, **loading: Any
) -> Figures:
    """Time a model from empty caches, on as many of the texts as it reads in a few seconds."""
    job: Job = {"library": system.library, "model": str(model), "texts": texts, **loading}
    job["batch_sizes"] = system.batch_sizes
    if len(system.batch_sizes) > 1:
        job |= _fastest_setting(job, system, settings)
    seconds = _TRIAL_SECONDS if settings.rehearse else _SECONDS
    answer = run_worker(job | {"seconds": seconds, "packages": system.packages}, settings)
    (run,) = answer["runs"]
    figures = {
        "words_per_second": round(_words_per_second(run)),
        "worker_megabytes": round(answer["peak_bytes"] / 1e6),
        "installed_megabytes": round((answer["installed_bytes"] + answer["model_bytes"]) / 1e6),
    }
    if run["batch_size"]:
        figures["batch_size"] = run["batch_size"]
    return figures


def _news(settings: Settings) -> list[str]:
    return read_lines(settings.data / _NEWS_FILE)[-_NEWS_TEXTS:]


@cache
def _reference(settings: Settings) -> System:
    """spaCy's NER, with only the settings at which it is fastest."""
    job = {"library": "spacy", "model": settings.spacy_model, "exclude": _BESIDE_NER}
    variant = _fastest_setting(job | {"texts": _news(settings)}, _SPACY, settings)
    return replace(_SPACY, batch_sizes=tuple(variant.pop("batch_sizes")), variants=(variant,))


def _spacy_speed(system: System, settings: Settings) -> float:
    loading = {"exclude": _BESIDE_NER, **system.variants[0]}
    figures = measure(system, settings.spacy_model, _news(settings), settings, **loading)
    return float(figures["words_per_second"])


def _on_news(
    system: System, model: Path, settings: Settings, rounds: int = 0, **loading: Any
) -> Figures:
    """A machine's speed drifts, so for a ratio the model and the reference take turns."""
    if not rounds:
        return measure(system, model, _news(settings), settings, **loading)
    results = []
    for _ in range(1 if settings.rehearse else rounds):
        figures = measure(system, model, _news(settings), settings, **loading)
        for name, other in (("ratio", _reference(settings)), ("default_ratio", _SPACY_DEFAULT)):
            figures[name] = round(figures["words_per_second"] / _spacy_speed(other, settings), 3)
        results.append(figures)
    return {name: median_low(figures[name] for figures in results) for name in results[0]}


def _trained_model(name: str, settings: Settings) -> Figures:
    system, model = _SYSTEMS.get(name.rpartition("-")[2], _OURS), settings.trained(name)
    if name.startswith("banking77"):
        texts = [record["text"] for record in read_queries("banking77", "train", settings)]
        return measure(system, model, random.Random(0).sample(texts, len(texts)), settings)
    return _on_news(system, model, settings, _ROUNDS.get(name, 0))


def _wide_flair_tagger(precision: str | None, settings: Settings) -> Figures:
    """A tagger of Flair's published size: in Flair itself, or imported and run in a precision."""
    original, imported = settings.out / "flair-2048", settings.out / "flair-2048-imported"
    if not imported.exists():
        from spacy_ctxemb.interop.flair_tagger import import_flair_tagger

        from .peers import flair

        original.mkdir(parents=True, exist_ok=True)
        flair.random_tagger(["LOC", "MISC", "ORG", "PER"], 2048).save(original / flair.MODEL_FILE)
        import_flair_tagger(original / flair.MODEL_FILE, imported)
    if precision is None:
        # Trying other sizes than Flair's own would take minutes.
        return _on_news(System("flair", ("flair",), (32,)), original, settings, rounds=1)
    return _on_news(_OURS, imported, settings, rounds=1, precision=precision)


def deployment(settings: Settings) -> Figures:
    """What a `balanced` tagger costs a service, beside the whole of spaCy's small pipeline."""
    if settings.plain_python is None:
        raise BenchmarkError("Give --plain-python, the Python of an environment without torch.")
    texts = [text for text in _news(settings) if len(text.split()) in _SHORT_WORDS]
    job: Job = {"library": "spacy", "texts": texts[:_SHORT_TEXTS]}
    tagger = settings.trained("wnut17-balanced")
    ours = job | {"model": str(tagger), "packages": _OURS.packages}
    theirs = job | {"model": settings.spacy_model, "packages": _SPACY.packages}
    # This first start is not counted, since it reads the files from the disk.
    if run_worker(ours, settings)["has_torch"]:
        raise BenchmarkError(f"{settings.plain_python} has torch, which Thinc then imports.")
    # The two take turns, so that a change in the machine's load meets both.
    rounds = [
        (run_worker(ours, settings), run_worker(theirs, settings))
        for _ in range(1 if settings.rehearse else _STARTS)
    ]

    figures: Figures = {"model_megabytes": round(rounds[0][0]["model_bytes"] / 1e6)}
    costs = [
        ("installed", "megabytes", "installed_bytes", 1e-6),
        ("start", "seconds", "start_seconds", 1),
        ("peak", "megabytes", "peak_bytes", 1e-6),
        ("text", "milliseconds", "seconds", 1e3),
    ]
    for name, unit, key, scale in costs:
        own, spacys = (scale * median(pair[side][key] for pair in rounds) for side in (0, 1))
        figures[f"{name}_{unit}"] = round(own, 2)
        figures[f"spacy_{name}_{unit}"] = round(spacys, 2)
        figures[f"{name}_ratio"] = round(own / spacys, 2)
    return figures


_TIMED = [
    "conll2000-fast",
    "wnut17-balanced",
    *(f"crossner-ai-{name}" for name in ("small", "balanced", "accurate")),
    *(f"crossner-ai-{name}" for name in ("spacy", "huggingface", "flair")),
    *(f"banking77-10-{name}" for name in ("balanced", "spacy", "regression")),
]
BENCHMARKS: dict[str, Benchmark] = {
    "deployment": deployment,
    **{f"speed-{name}": partial(_trained_model, name) for name in _TIMED},
    "speed-flair-2048": partial(_wide_flair_tagger, None),
    "speed-flair-2048-imported": partial(_wide_flair_tagger, "float32"),
    "speed-flair-2048-int8": partial(_wide_flair_tagger, "int8"),
}
