"""What a model keeps when `ctxemb train --from` teaches it a new label of entities.

python -m project.new_label wnut17 location DATA out/new-label

A model is trained without the label. It then learns the label from a quarter of the training data:
once with all of that quarter's labels, and once with the new label alone.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import spacy
import typer
from spacy.language import Language
from spacy.tokens import Doc

import spacy_ctxemb
from spacy_ctxemb.analysis.errors import score_pipeline

from .corpora import CORPORA
from .samples import read_parts, with_labels


def main(
    corpus: str, label: str, data: Path, folder: Path, preset: str = "balanced", test: bool = False
) -> None:
    """Score on the dev data, or on the test data. Models that `folder` has are not made again."""
    task, (train, dev, held) = CORPORA[corpus].task, read_parts(corpus, data)

    def measure(name: str, docs: Sequence[Doc], **settings: Any) -> None:
        if not (output := folder / name).exists():
            spacy_ctxemb.train(docs, task=task, output=output, quiet=True, **settings)
        _show(name, spacy.load(output), held if test else dev, task, label)

    old_train, old_dev = (with_labels(docs, lambda own: own != label) for docs in (train, dev))
    measure("before", old_train, dev=old_dev, preset=preset)
    quarter = random.Random(0).sample(train, len(train) // 4)
    partial = with_labels(quarter, lambda own: own == label)
    measure(f"only-{label}", partial, from_pipeline=folder / "before")
    measure("all-labels", quarter, from_pipeline=folder / "before")


def _show(title: str, nlp: Language, docs: Sequence[Doc], task: str, label: str) -> None:
    """Print the new label's F1, and the micro-averaged F1 of the others."""
    new = score_pipeline(nlp, docs, task).labels
    scores = [score for own, score in new.items() if own != label]
    f1 = 2 * sum(s.recall * s.gold for s in scores) / sum(s.gold + s.predicted for s in scores)
    print(f"{title}: {label} {100 * new[label].f1:.1f}, the others {100 * f1:.1f}", flush=True)


if __name__ == "__main__":
    typer.run(main)
