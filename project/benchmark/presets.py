"""Trained pipelines beside spaCy's NER, from raw text on one core.

OMP_NUM_THREADS=1 python -m project.benchmark.presets TEXT out/wnut17-fast out/wnut17-balanced

Every pipeline starts with empty caches, and all take turns on each round's new text. Speeds go into
`project/results/speed.json`, and each worker's memory is measured in a process of its own.
"""

import json
import subprocess
import sys
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import spacy
import typer
from spacy.language import Language
from thinc.api import use_ops

from spacy_ctxemb.corpora.text import read_passages

from .. import RESULTS
from ..provenance import write_result
from .measure import Sample, seconds

_FLAIR_TEXTS = 128
_WORKER = """
import sys
from importlib import metadata
import catalogue

# spaCy imports every installed plugin, and the development extra has some that users lack.
points = [metadata.distribution(name).entry_points for name in ("spacy", "spacy-ctxemb")]
catalogue.AVAILABLE_ENTRY_POINTS = metadata.EntryPoints([*points[0], *points[1]])
import spacy
for doc in spacy.load(sys.argv[1]).pipe(sys.stdin):
    doc.ents
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def _read(nlp: Language, texts: list[str]) -> None:
    for doc in nlp.pipe(texts):
        _ = doc.ents, doc.cats


def _worker_megabytes(pipeline: Path, texts: list[str]) -> int:
    command = [sys.executable, "-c", _WORKER, str(pipeline)]
    kilobytes = subprocess.check_output(command, input="\n".join(texts), text=True)
    return round(int(kilobytes) * 1024 / 1e6)


def _flair_words_per_second(passages: list[str]) -> float:
    """An untrained tagger of Flair's published size. It is slow, so it gets only a sample."""
    from . import flair_side

    samples = [Sample(passage, [], []) for passage in passages[:_FLAIR_TEXTS]]
    with TemporaryDirectory() as folder:
        lms = flair_side.save_random_lms(Path(folder), 2048)
        tag = flair_side.tagging(flair_side.make_tagger(lms, ["the"]), raw=True)
    tag(samples[:2])
    return _count_words(passages[:_FLAIR_TEXTS]) / seconds(partial(tag, samples))


def _count_words(passages: list[str]) -> int:
    return sum(map(len, spacy.blank("en").pipe(passages)))


def main(
    text: Path = typer.Argument(help="Raw text that none of the models was trained on."),
    pipelines: list[Path] = typer.Argument(),
    spacy_ner: str = typer.Option("en_core_web_lg"),
    rounds: int = 4,
    texts: int = typer.Option(1000, help="In each round."),
    slow: list[str] = typer.Option([], help="A pipeline's name that gets a twentieth of them."),
    flair: bool = typer.Option(True, help="Time Flair too. It needs the extra `dev`."),
    results: Path = typer.Option(RESULTS),
) -> None:
    """Print each pipeline's words per second, and its ratio to spaCy's NER."""
    passages = list(islice(read_passages([text]), rounds * texts))
    loaded = {"spacy": spacy.load(spacy_ner, enable=["ner"])}
    with use_ops("numpy", use_blis=False):
        loaded["spacy-numpy"] = spacy.load(spacy_ner, enable=["ner"])
    loaded |= {path.name: spacy.load(path) for path in pipelines}
    for nlp in loaded.values():
        nlp("The first call packs the weights.")
    totals = {name: np.zeros(2) for name in loaded}
    for start in range(0, len(passages), texts):
        for name, nlp in loaded.items():
            batch = passages[start : start + (texts // 20 if name in slow else texts)]
            totals[name] += _count_words(batch), seconds(partial(_read, nlp, batch))
    speeds = {name: float(words / time) for name, (words, time) in totals.items()}
    if flair:
        speeds["flair"] = _flair_words_per_second(passages)
    figures: dict[str, Any] = {
        name: {"words_per_second": round(speed), "ratio": round(speed / speeds["spacy"], 3)}
        for name, speed in speeds.items()
    }
    for path in (path for path in pipelines if path.name not in slow):
        figures[path.name]["worker_megabytes"] = _worker_megabytes(path, passages[:texts])
    print(json.dumps(figures, indent=1))
    source = f"{_count_words(passages):,} words of {text.name}"
    write_result(results / "speed.json", figures, source)


if __name__ == "__main__":
    typer.run(main)
