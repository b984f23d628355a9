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

import numpy as np
import spacy
import typer
from spacy.language import Language

from spacy_ctxemb.corpora.text import read_passages

from ..provenance import provenance
from ..run import RESULTS
from .measure import seconds

_WORKER = """
import sys, spacy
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


def main(
    text: Path = typer.Argument(help="Raw text that none of the models was trained on."),
    pipelines: list[Path] = typer.Argument(),
    spacy_ner: str = typer.Option("en_core_web_lg"),
    rounds: int = 4,
    texts: int = typer.Option(1000, help="In each round."),
    results: Path = typer.Option(RESULTS),
) -> None:
    """Print each pipeline's words per second, and its ratio to spaCy's NER."""
    passages = list(islice(read_passages([text]), rounds * texts))
    words = sum(map(len, spacy.blank("en").pipe(passages)))
    loaded = {"spacy": spacy.load(spacy_ner, enable=["ner"])}
    loaded |= {path.name: spacy.load(path) for path in pipelines}
    for nlp in loaded.values():
        nlp("The first call packs the weights.")
    batches = [passages[start : start + texts] for start in range(0, len(passages), texts)]
    times = np.array([[seconds(partial(_read, p, b)) for p in loaded.values()] for b in batches])
    figures = {}
    for (name, path), own in zip(
        {"spacy": None, **{p.name: p for p in pipelines}}.items(), times.T, strict=True
    ):
        ratios = times[:, 0] / own
        figures[name] = {
            "words_per_second": round(words / own.sum()),
            "ratio": round(times[:, 0].sum() / own.sum(), 2),
            "rounds": [round(ratio, 2) for ratio in ratios.tolist()],
            "worker_megabytes": path and _worker_megabytes(path, passages[:texts]),
        }
        print(name, json.dumps(figures[name]), flush=True)
    record = figures | provenance(f"{words:,} words of {text.name}", 0)
    (results / "speed.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
