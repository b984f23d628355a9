import string
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import spacy
import torch
from spacy.training import Example
from thinc.api import Adam

from spacy_ctxemb.cli import main
from spacy_ctxemb.nn.char_lm import DIRECTIONS, CharLM, CharLMShape

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "project" / "demo"

ENTITIES = [
    ("Ada Byron lives in New York City.", [(0, 9, "PER"), (19, 32, "LOC")]),
    ("We met Bob in Oslo.", [(7, 10, "PER"), (14, 18, "LOC")]),
    ("Nothing happened there.", []),
    ("Paris welcomed Eve Adams.", [(0, 5, "LOC"), (15, 24, "PER")]),
]


def random_lms(hidden_size=12, **shape):
    """Weights large enough for every character to leave a mark on the state."""
    models = {}
    with torch.random.fork_rng():
        torch.manual_seed(1)
        for direction in DIRECTIONS:
            lm = CharLM(["<unk>", *string.printable], CharLMShape(8, hidden_size, **shape))
            for parameter in lm.parameters():
                parameter.data *= 1.5
            models[direction] = lm
    return models


def arch(name, **settings):
    return {"@architectures": f"spacy-ctxemb.{name}.v1", **settings}


def stacked(width=None, **layers):
    return arch("Stacked", width=width, **{"*": layers})


def build(config):
    return spacy.registry.resolve({"model": config})["model"]


def blank_with_vectors(width=6):
    nlp = spacy.blank("en")
    generator = np.random.default_rng(0)
    for word in ["the", "in", "lives", "met", "Oslo", "paris", "Bob", "cat", "."]:
        nlp.vocab.set_vector(word, generator.normal(size=width).astype("float32"))
    return nlp


def tagger_config(embed, model=None, **settings):
    encoder = arch("BiLSTM", embed=embed, hidden_size=16, word_dropout=0.0, locked_dropout=0.0)
    return {"model": arch("CRFTagger", tok2vec=encoder, **(model or {})), **settings}


def entity_examples(nlp):
    return [Example.from_dict(nlp.make_doc(text), {"entities": ents}) for text, ents in ENTITIES]


def fit(nlp, examples, steps=40, rate=0.02):
    """Initialise and train. Returns each step's total loss."""
    nlp.initialize(lambda: examples)
    optimizer = Adam(rate)
    return [sum(nlp.update(examples, sgd=optimizer).values()) for _ in range(steps)]


def labelled(spans):
    return [(span.text, span.label_) for span in spans]


def ctxemb(*arguments):
    """Run the command in this process. Returns None on success, or else its message."""
    with mock.patch.object(sys, "argv", ["ctxemb", *map(str, arguments)]):
        try:
            main()
        except SystemExit as stop:
            return stop.code or None
