"""Score the classifier on Banking77 or CLINC150, from a few texts of each class or from none.

    python -m project.few_labels clinc150 --data DATA --per-class 10
    python -m project.few_labels banking77 --data DATA --per-class 0 --texts

It calls `spacy_ctxemb.train` with no dev data. With `--texts`, the whole training set is given too,
without its labels. CLINC150 also has texts of no class, which the classifier should decline.
"""

import json
import lzma
import resource
import time
from pathlib import Path
from statistics import fmean

import typer
from spacy.language import Language

import spacy_ctxemb

from . import RESULTS
from .provenance import write_result


def read(path: Path) -> list[dict[str, str]]:
    """The records of a file, each with its `text` and `label`."""
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def score(
    nlp: Language, records: list[dict[str, str]], others: list[dict[str, str]]
) -> dict[str, float]:
    """The accuracy of `doc.cats`, and the shares of texts that are answered and declined."""
    docs = list(nlp.pipe(record["text"] for record in records))
    best = [max(doc.cats, key=doc.cats.__getitem__) for doc in docs]
    shares = {
        "accuracy": fmean(
            own == record["label"] for own, record in zip(best, records, strict=True)
        ),
        "answered": fmean(doc._.ctxemb_label is not None for doc in docs),
    }
    if others:
        classless = nlp.pipe(record["text"] for record in others)
        shares["declined"] = fmean(doc._.ctxemb_label is None for doc in classless)
    return {name: round(100 * share, 2) for name, share in shares.items()}


def main(
    corpus: str,
    data: Path = typer.Option(help="The folder of the corpora."),
    per_class: int = typer.Option(5, help="Labelled texts of each class: 0, 5 or 10."),
    texts: bool = typer.Option(False, "--texts", help="Learn from the raw training texts too."),
    preset: str = "balanced",
    seed: int = 0,
    dev_only: bool = typer.Option(False, help="Score the dev part, and record nothing."),
    results: Path = typer.Option(RESULTS),
) -> None:
    """Print the scores, and record them in `project/results/`."""

    def part(name: str) -> list[dict[str, str]]:
        return read(data / "intents" / f"{corpus}-{name}.jsonl.xz")

    start = time.process_time()
    nlp = spacy_ctxemb.train(
        part(f"train-{per_class}") if per_class else None,
        task="textcat",
        labels=sorted({record["label"] for record in part("train")}),
        texts=[record["text"] for record in part("train")] if texts else None,
        preset=preset,
        lang="en",
        seed=seed,
        quiet=True,
    )
    cost = {
        "cpu_minutes": round((time.process_time() - start) / 60, 1),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000,
    }
    scored = "dev" if dev_only else "test"
    others = part(f"none-{scored}") if corpus == "clinc150" else []
    result = cost | {scored: score(nlp, part(scored), others)}
    print(json.dumps(result))
    if not dev_only:
        name = f"{corpus}-{per_class}{'-texts' if texts else ''}-{preset}-seed{seed}.json"
        write_result(results / name, result, f"--preset {preset}", seed)


if __name__ == "__main__":
    typer.run(main)
