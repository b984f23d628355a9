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

from spacy_ctxemb import CtxembError, pair
from spacy_ctxemb.cli import main
from spacy_ctxemb.nn.embed.bilm import BiLM, BiLMShape
from spacy_ctxemb.nn.embed.flair import CharLM
from spacy_ctxemb.predict.flair import DIRECTIONS, CharLMShape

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
PAIRS = [
    ("A cat sleeps.", "A cat sleeps.", "same"),
    ("A cat sleeps.", "Dogs bark", "other"),
    ("Dogs bark", "Dogs bark", "same"),
    ("Dogs bark", "A cat sleeps.", "other"),
]
CONTEXT = "Ada Byron lives in New York. She met Bob in 1840."
QUESTIONS = {"Where does Ada live?": "New York", "When did they meet?": "1840", "Why?": None}
# Each text has its clusters, as lists of token ranges.
CLUSTERS = {
    "Ada met her old friend. She thanked him.": [[(0, 1), (2, 3), (6, 7)], [(2, 5), (8, 9)]],
    "Bob left Oslo. He was sad.": [[(0, 1), (4, 5)], [(2, 3)]],
}
NESTED = {
    "The Royal Bank of the North of England hired Ada": [
        *[(0, 8, "ORG"), (4, 8, "LOC"), (7, 8, "LOC")],
        *[(9, 10, "NAME"), (9, 10, "PER")],
    ],
    "Nobody came": [],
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


def intent_config(embed):
    shared = arch("Shared")
    classifier = arch("TextEnsemble", tok2vec=shared, filters=4, buckets=64, dropout=0.0)
    return {"embed": embed, "intent": {"model": classifier}, "slots": tagger_config(shared)}


def intent_examples(nlp):
    rows = [
        ("fly to Oslo", "travel", [(7, 11, "city")]),
        ("a train to Paris please", "travel", [(11, 16, "city")]),
        ("play Abba", "music", [(5, 9, "artist")]),
        ("turn it up", "music", []),
    ]
    return [
        Example.from_dict(
            nlp.make_doc(text),
            {"cats": {k: float(k == intent) for k in ("music", "travel")}, "entities": slots},
        )
        for text, intent, slots in rows
    ]


def frame_examples(nlp):
    examples = [Example(nlp.make_doc(text), nlp.make_doc(text)) for text in FRAMES]
    for example, spans in zip(examples, FRAMES.values(), strict=True):
        example.reference.spans["srl"] = [Span(example.reference, *span) for span in spans]
    return examples


def pair_examples(nlp):
    return [
        Example.from_dict(pair(nlp, *texts), {"cats": {k: k == label for k in ("other", "same")}})
        for *texts, label in PAIRS
    ]


def question_examples(nlp):
    examples = [Example(pair(nlp, q, CONTEXT), pair(nlp, q, CONTEXT)) for q in QUESTIONS]
    for gold, answer in zip((eg.reference for eg in examples), QUESTIONS.values(), strict=True):
        start = gold.text.index(answer or "")
        gold.spans["answer"] = [gold.char_span(start, start + len(answer))] if answer else []
    return examples


def cluster_examples(nlp):
    examples = [Example(nlp.make_doc(text), nlp.make_doc(text)) for text in CLUSTERS]
    for gold, clusters in zip((eg.reference for eg in examples), CLUSTERS.values(), strict=True):
        for number, cluster in enumerate(clusters, start=1):
            gold.spans[f"coref_clusters_{number}"] = [gold[start:end] for start, end in cluster]
    return examples


def nested_examples(nlp):
    examples = [Example(nlp.make_doc(text), nlp.make_doc(text)) for text in NESTED]
    for example, spans in zip(examples, NESTED.values(), strict=True):
        example.reference.spans["sc"] = [Span(example.reference, *span) for span in spans]
    return examples


# For each task with a head of its own: the factory, a tiny model, and examples to learn by heart.
HEADS = {
    "pair": ("ctxemb_textcat", arch("TextPair", width=8, dropout=0.0), pair_examples),
    "qa": ("ctxemb_qa", arch("BiDAF", width=16, window=20, dropout=0.0), question_examples),
    "coref": ("ctxemb_coref", arch("AntecedentRanker", width=16, dropout=0.0), cluster_examples),
    "spancat": ("ctxemb_spancat", arch("NestedCRF"), nested_examples),
}


def with_head(task, embed=None, nlp=None, model=None, **settings):
    """A pipeline for one of `HEADS` that is not trained yet, and its examples."""
    nlp, (factory, head, examples) = nlp or spacy.blank("en"), HEADS[task]
    encoder = tagger_config(embed or arch("CharCNN", width=16))["model"]["tok2vec"]
    nlp.add_pipe(
        factory, config={"model": {**head, "tok2vec": encoder, **(model or {})}, **settings}
    )
    return nlp, examples(nlp)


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
