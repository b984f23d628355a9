"""Plant wrong labels in a corpus, and count how many `ctxemb review` puts near the top.

OMP_NUM_THREADS=1 python -m project.planted_faults wnut17 --data DATA

It writes `project/results/review-NAME.json`. Times are processor time.
"""

import json
import random
import time
from itertools import islice
from pathlib import Path

import spacy
import typer
from spacy.tokens import Doc, Span

from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.corpora.summary import labels_of
from spacy_ctxemb.workflows.review import review

from . import RESULTS
from .corpora import CORPORA
from .provenance import write_result

FAULTY_SHARE = 0.05
SPAN_FAULTS = ("label", "missed", "boundary", "spurious")


def read_part(name: str, data: Path, part: int, size: int | None = None) -> list[Doc]:
    """The first sentences or texts of a corpus's train (0), dev (1) or test (2) file."""
    corpus = CORPORA[name]
    options = ReadOptions(corpus.task, corpus.column, corpus.encoding, split_documents=True)
    docs = read_docs(data / str(corpus.files[part]), spacy.blank(corpus.lang), options)
    return list(islice(docs, size))


def plant(docs: list[Doc], task: str, seed: int) -> dict[int, str]:
    """Give one wrong label to 5% of the Docs. Returns each fault's kind, by the Doc's position."""
    generator = random.Random(seed)
    used = [label for doc in docs for label in labels_of(doc, task)]

    def other_than(label: str) -> str:
        """Drawn by frequency, because a label that is never used would be too easy to find."""
        return generator.choice([other for other in used if other != label])

    faults: dict[int, str] = {}
    while len(faults) < round(FAULTY_SHARE * len(docs)):
        if (position := generator.randrange(len(docs))) in faults:
            continue
        doc, kind = docs[position], "label"
        if task == "textcat":
            wrong = other_than(labels_of(doc, task)[0])
            doc.cats = {label: float(label == wrong) for label in doc.cats}
        elif task == "pos":
            token = doc[generator.randrange(len(doc))]
            token.tag_ = other_than(token.tag_)
        else:
            kind = SPAN_FAULTS[len(faults) % len(SPAN_FAULTS)]
            spans = list(doc.ents)
            if kind == "spurious":
                start = generator.randrange(len(doc))
                new = [Span(doc, start, start + 1, other_than(""))] if doc[start].is_alpha else None
            elif spans:
                old = spans.pop(generator.randrange(len(spans)))
                new = _changed(old, kind, other_than(old.label_), generator)
            else:
                continue
            if new is None or any(a.start < b.end and b.start < a.end for a in new for b in spans):
                continue
            doc.set_ents([*spans, *new])
        faults[position] = kind
    return faults


def _changed(span: Span, kind: str, label: str, generator: random.Random) -> list[Span] | None:
    """What takes the place of a span, or None if this fault does not fit it."""
    if kind != "boundary":
        return [Span(span.doc, span.start, span.end, label)] if kind == "label" else []
    left, right = generator.choice([(-1, 0), (1, 0), (0, -1), (0, 1)])
    start, end = span.start + left, span.end + right
    return [Span(span.doc, start, end, span.label_)] if 0 <= start < end <= len(span.doc) else None


def main(
    name: str,
    data: Path = typer.Option(help="The folder of the corpora."),
    size: int = typer.Option(2000, help="How many records of the training file to take."),
    preset: str = typer.Option("balanced"),
    seed: int = typer.Option(0),
    results: Path = typer.Option(RESULTS),
) -> None:
    """Plant faults in a corpus, review it, and record how many come first."""
    corpus, docs = CORPORA[name], read_part(name, data, 0, size)
    faults = plant(docs, corpus.task, seed)
    began = time.process_time()
    found = review(docs, task=corpus.task, preset=preset, lang=corpus.lang)
    minutes = (time.process_time() - began) / 60

    def caught(share: float, kind: str | None = None) -> float:
        top = {finding.position for finding in found.findings[: round(share * len(docs))]}
        planted = [position for position, own in faults.items() if kind in (None, own)]
        return round(100 * len(top.intersection(planted)) / len(planted), 1)

    figures = {
        "records": len(docs),
        "preset": preset,
        "tenth": caught(0.1),
        "fifth": caught(0.2),
        "tenth_by_kind": {kind: caught(0.1, kind) for kind in sorted(set(faults.values()))},
        "minutes": round(minutes, 1),
    }
    print(name, json.dumps(figures))
    path = results / f"review-{name}.json"
    write_result(path, figures, f"review's model, --preset {preset}", seed)


if __name__ == "__main__":
    typer.run(main)
