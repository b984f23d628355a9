"""Train on Chinese names from raw text, as a check that `--lang zh` needs nothing else.

python -m project.chinese 199801.txt

The file is Peking University's corpus of the People's Daily, January 1998, in which each word has
its tag, as in `北京/ns`. Its tags for people, places and organisations become entities.
"""

import random
from itertools import groupby
from pathlib import Path
from typing import Any

import typer

import spacy_ctxemb

from . import RESULTS
from .provenance import write_result

_LABELS = {"nr": "PER", "ns": "LOC", "nt": "ORG"}
_PARAGRAPHS, _LONGEST = 500, 150


def _record(line: str) -> dict[str, Any]:
    """Neighbours with one tag are joined, since a surname is a word of its own there."""
    text, spans = "", []
    for tag, words in groupby((word.rpartition("/") for word in line.split()), lambda w: w[2]):
        start, text = len(text), text + "".join(word[0] for word in words)
        if tag in _LABELS:
            spans.append([start, len(text), _LABELS[tag]])
    return {"text": text, "spans": spans}


def main(corpus: Path, results: Path = typer.Option(RESULTS)) -> None:
    """Train `balanced` on 500 short paragraphs, and record its score on 500 others."""
    records = map(_record, dict.fromkeys(corpus.read_text(encoding="utf-8").splitlines()))
    short = [record for record in records if 0 < len(record["text"]) <= _LONGEST]
    drawn = random.Random(0).sample(short, 2 * _PARAGRAPHS)
    nlp = spacy_ctxemb.train(drawn[:_PARAGRAPHS], dev=drawn[_PARAGRAPHS:], lang="zh")
    figures = {"dev": round(100 * nlp.meta["report"]["dev"]["f1"], 2)}
    write_result(results / "chinese.json", figures, "--preset balanced --lang zh")


if __name__ == "__main__":
    typer.run(main)
