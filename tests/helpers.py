import random
import string
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import spacy
import torch
from spacy.tokens import Span
from spacy.training import Example
from thinc.api import Adam, to_numpy

from spacy_ctxemb import CtxembError
from spacy_ctxemb.cli import main
from spacy_ctxemb.nn.embed.bilm import BiLM, BiLMShape
from spacy_ctxemb.nn.embed.char_lm import DIRECTIONS, CharLM, CharLMShape

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "project" / "demo"

ENTITIES = [
    ("Ada Byron lives in New York City.", [(0, 9, "PER"), (19, 32, "LOC")]),
    ("We met Bob in Oslo.", [(7, 10, "PER"), (14, 18, "LOC")]),
    ("Nothing happened there.", []),
    ("Paris welcomed Eve Adams.", [(0, 5, "LOC"), (15, 24, "PER")]),
]
FRAMES = {
    "Ada wants to sell the old house": [
        *[(1, 2, "V"), (0, 1, "A0"), (2, 7, "A1")],
        *[(3, 4, "V"), (0, 1, "A0"), (4, 7, "A1")],
    ],
    "Yesterday Bob left": [(2, 3, "V"), (0, 1, "TMP"), (1, 2, "A0")],
    "No verb here": [],
}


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


def random_bilm(**shape):
    shape = {"hidden_size": 10, "width": 6, "max_characters": 12, **shape}
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return BiLM(BiLMShape(4, [[1, 3], [3, 5]], 1, **shape))


def sentences_of(path, count):
    """The rows of a column file's sentences."""
    blocks = path.read_text().strip().split("\n\n")
    blocks = [block for block in blocks if not block.startswith("# Model")][:count]
    return [[line.split() for line in block.splitlines()] for block in blocks]


def refusals_of_mutations(path, read, count=150):
    """Damage a file in seeded ways. Any outcome but a result or our own error is a failure."""
    whole, generator, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(count):
        content, place = bytearray(whole), generator.randrange(len(whole))
        content[place] ^= 1 << generator.randrange(8)
        path.write_bytes(content[:place] if generator.random() < 0.3 else content)
        try:
            read(path)
        except CtxembError as error:
            assert str(path.parent) in str(error) and len(str(error)) < 600
            refused += 1
    return refused


def arch(name, /, **settings):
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


def frame_examples(nlp):
    examples = [Example(nlp.make_doc(text), nlp.make_doc(text)) for text in FRAMES]
    for example, spans in zip(examples, FRAMES.values(), strict=True):
        example.reference.spans["srl"] = [Span(example.reference, *span) for span in spans]
    return examples


def fit(nlp, examples, steps=40, rate=0.02):
    """Initialise and train. Returns each step's total loss."""
    nlp.initialize(lambda: examples)
    optimizer = Adam(rate)
    return [sum(nlp.update(examples, sgd=optimizer).values()) for _ in range(steps)]


def on_host(arrays):
    return np.concatenate(list(map(to_numpy, arrays)))


def labelled(spans):
    return [(span.text, span.label_) for span in spans]


def ctxemb(*arguments):
    """Run the command in this process. Returns None on success, or else its message."""
    with mock.patch.object(sys, "argv", ["ctxemb", *map(str, arguments)]):
        try:
            main()
        except SystemExit as stop:
            return stop.code or None
