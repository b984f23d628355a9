"""This library, with the same networks as `flair_side`."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import spacy
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch
from spacy.vectors import Vectors

from .measure import Runner, Sample
from .sizes import BATCH, LABELS, TAGGER_HIDDEN, WORD_WIDTH


def _lm(source: str, precision: str, kind: str = "Flair") -> dict[str, Any]:
    return {"@architectures": f"spacy-ctxemb.{kind}.v1", "source": source, "precision": precision}


def make_embedder(source: str, precision: str, kind: str = "Flair") -> Language:
    """A pipeline that only embeds."""
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb", config={"model": _lm(source, precision, kind)})
    return nlp


def make_tagger(source: str, precision: str, hidden: int, words: Sequence[str]) -> Language:
    """An untrained tagger with the layers of `flair/ner-english`."""
    nlp = spacy.blank("en")
    table = np.random.default_rng(0).normal(size=(len(words), WORD_WIDTH)).astype("float32")
    nlp.vocab.vectors = Vectors(strings=nlp.vocab.strings, data=table, keys=list(words))
    layers = {
        "words": {"@architectures": "spacy-ctxemb.WordVectors.v1"},
        "flair": _lm(source, precision),
    }
    encoder = {
        "@architectures": "spacy-ctxemb.BiLSTM.v1",
        "embed": {"@architectures": "spacy-ctxemb.Stacked.v1", "*": layers},
        "reproject": WORD_WIDTH + 2 * hidden,
        "hidden_size": TAGGER_HIDDEN,
    }
    nlp.add_pipe("ctxemb_tagger", config={"model": {"tok2vec": encoder}})
    gold = {"entities": [f"U-{label}" for label in LABELS]}
    nlp.initialize(lambda: [Example.from_dict(Doc(nlp.vocab, words=list(LABELS)), gold)])
    return nlp


def running(nlp: Language, *, raw: bool) -> Runner:
    """A runner that gives a pipeline raw text, or else ready words."""

    def run(samples: Sequence[Sample]) -> list[Any]:
        inputs = [s.text if raw else Doc(nlp.vocab, words=s.words) for s in samples]
        return [(doc, doc.ents) for doc in nlp.pipe(inputs)]

    return run


def train_tagger(nlp: Language, samples: Sequence[Sample], epochs: int) -> None:
    """Train on the same made-up labels as Flair gets."""
    examples = []
    for sample in samples:
        tags = [
            f"U-{LABELS[index % len(LABELS)]}" if is_proper else "O"
            for index, is_proper in enumerate(sample.is_proper)
        ]
        examples.append(Example.from_dict(Doc(nlp.vocab, words=sample.words), {"entities": tags}))
    optimizer = nlp.create_optimizer()  # type: ignore[no-untyped-call]
    for _ in range(epochs):
        random.shuffle(examples)
        for batch in minibatch(examples, BATCH):  # type: ignore[no-untyped-call]
            nlp.update(batch, sgd=optimizer)
