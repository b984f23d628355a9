"""Write a tiny tagger with an old release of Flair, and the spans that this release finds.

pip install --no-deps --target OLD flair==0.12.2
PYTHONPATH=OLD python make.py          # Trains a tagger.
PYTHONPATH=OLD python make.py 0.8.0    # Loads that release's tagger, and saves it again.
"""

import contextlib
import json
import os
import string
import sys
import tempfile
from pathlib import Path

import flair
import numpy as np
import torch
from flair.data import Dictionary, Sentence
from flair.embeddings import CharacterEmbeddings, FlairEmbeddings, StackedEmbeddings, WordEmbeddings
from flair.models import LanguageModel, SequenceTagger
from gensim.models import KeyedVectors

HERE = Path(__file__).parent
RELEASE = ".".join([*flair.__version__.split("."), "0"][:3])
HAS_SPAN_LABELS = RELEASE != "0.8.0"


def rows_of(name):
    blocks = (HERE.parents[2] / "project" / "demo" / name).read_text().strip().split("\n\n")
    return [[line.split() for line in block.splitlines()] for block in blocks if block[0] != "#"]


def labelled(rows, tags):
    sentence = Sentence([row[0] for row in rows])
    for index, (token, (*_, tag)) in enumerate(zip(sentence, rows, strict=True)):
        if not HAS_SPAN_LABELS:
            token.add_tag("ner", tag)
            tags.add_item(tag)
        elif tag.startswith("B-"):
            end = next((i for i, r in enumerate(rows) if i > index and r[-1][0] != "I"), len(rows))
            sentence[index:end].add_label("ner", tag[2:])
            tags.add_item(tag[2:])
    return sentence


def embeddings(words):
    characters, vectors = Dictionary(), KeyedVectors(6)
    for character in string.printable:
        characters.add_item(character)
    vectors.add_vectors(words, np.random.default_rng(0).normal(size=(len(words), 6)))
    vectors.save("./words.gensim")
    characters.save("./characters")
    for name in ("forward", "backward"):
        LanguageModel(characters, name == "forward", 6, 1, 4).save(Path(f"./{name}.pt"))
    lms = [FlairEmbeddings(f"./{name}.pt") for name in ("forward", "backward")]
    words, spellings = WordEmbeddings("./words.gensim"), CharacterEmbeddings("./characters", 4, 3)
    # These releases do not save the name that gives the character embeddings their place.
    if RELEASE.startswith(("0.12", "0.13")):
        return [words, spellings, *lms]
    return [words, *lms, spellings]


def train():
    torch.manual_seed(0)
    rows, tags = rows_of("train.conll"), Dictionary(add_unk=not HAS_SPAN_LABELS)
    tags.span_labels, sentences = HAS_SPAN_LABELS, [labelled(each, tags) for each in rows]
    for tag in () if HAS_SPAN_LABELS else ("<START>", "<STOP>"):
        tags.add_item(tag)
    stack = StackedEmbeddings(embeddings(sorted({r[0].lower() for each in rows for r in each})))
    tagger = SequenceTagger(
        hidden_size=8, embeddings=stack, tag_dictionary=tags, tag_type="ner", locked_dropout=0.0
    )
    optimizer = torch.optim.Adam([p for p in tagger.parameters() if p.requires_grad], 0.02)
    for step in range(400):
        loss = tagger.forward_loss(batch := sentences[step % 8 :: 8])
        (loss[0] if isinstance(loss, tuple) else loss).backward()
        optimizer.step()
        optimizer.zero_grad()
        for sentence in batch:
            sentence.clear_embeddings()
    return tagger


def main(earlier=None):
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    tagger = SequenceTagger.load(HERE / f"{earlier}.pt") if earlier else train()
    name = f"{earlier}-saved-by-{RELEASE}" if earlier else RELEASE
    tagger.eval().save(HERE / f"{name}.pt")
    expected = {}
    for text in (" ".join(row[0] for row in each) for each in rows_of("dev.conll")):
        tagger.predict(sentence := Sentence(text))
        spans = [(span[0].idx, span[-1].idx, span.tag) for span in sentence.get_spans("ner")]
        expected[text] = [(first - 1, last, tag) for first, last, tag in spans]
    (HERE / f"{name}.json").write_text(json.dumps(expected) + "\n")


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    main(*sys.argv[1:])
