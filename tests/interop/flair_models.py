"""Small models that real Flair builds and trains."""

import string

import flair
import torch
from flair.data import Dictionary, Sentence
from flair.embeddings import (
    CharacterEmbeddings,
    FlairEmbeddings,
    PooledFlairEmbeddings,
    StackedEmbeddings,
    WordEmbeddings,
)
from flair.models import LanguageModel, SequenceTagger

from spacy_ctxemb.text.tags import spans_from_tags

from ..helpers import DEMO, sentences_of

flair.device = torch.device("cpu")  # The reference stays there, wherever our layers run.
TRAIN = sentences_of(DEMO / "train.conll", 40)


def characters():
    dictionary = Dictionary()
    for character in string.printable + "ë":
        dictionary.add_item(character)
    return dictionary


def flair_lm(forward=True, **settings):
    settings = {"hidden_size": 24, "nlayers": 1, "embedding_size": 10, **settings}
    lm = LanguageModel(characters(), forward, **settings)
    for parameter in lm.parameters():
        parameter.data.uniform_(-0.4, 0.4)
    return lm.eval()


def embedding(kind):
    if kind in ("words", "stable"):
        words = sorted({row[0].lower() for rows in TRAIN for row in rows} | {"##", "0000", "Inc."})
        vocab = {word: row for row, word in enumerate(words)}
        table = WordEmbeddings(None, vocab=vocab, embedding_length=8, stable=kind == "stable")
        table.embedding.weight.data.normal_()
        return table
    if kind == "chars":
        return CharacterEmbeddings(characters(), 5, 4)
    pooling, _, direction = kind.rpartition("-")
    plain = FlairEmbeddings(flair_lm(direction == "forward", hidden_size=24))
    return PooledFlairEmbeddings(plain, pooling=pooling) if pooling else plain


def trained_tagger(kinds, *, spans=True, steps=20, **settings):
    sentences, labels = [], Dictionary(add_unk=False)
    for rows in TRAIN:
        sentences.append(sentence := Sentence([row[0] for row in rows]))
        if spans:
            for start, end, label in spans_from_tags([row[-1] for row in rows]):
                sentence[start:end].add_label("tag", label)
        else:
            for token in sentence:
                token.add_label("tag", "CAP" if token.text.istitle() else f"N{len(token.text) % 3}")
        for label in sentence.get_labels("tag"):
            labels.add_item(label.value)
    labels.span_labels = spans
    parts = list(map(embedding, kinds))
    stack = StackedEmbeddings(parts) if len(parts) > 1 else parts[0]
    tagger = SequenceTagger(
        stack, labels, "tag", **{"hidden_size": 10, "locked_dropout": 0.05, **settings}
    )
    optimizer = torch.optim.Adam([p for p in tagger.parameters() if p.requires_grad], 0.02)
    for step in range(steps):
        batch = sentences[step % 4 :: 4]
        tagger.forward_loss(batch)[0].backward()
        optimizer.step()
        optimizer.zero_grad()
        for sentence in batch:
            sentence.clear_embeddings()
    # A short training finds few spans. This gives many, with broken runs of tags among them.
    tagger.linear.bias.data[0] -= 3 * spans
    return tagger.eval()


def flair_labels(tagger, inputs, batch_size=32):
    """For each text or list of words, the confidence of each (start, end, label)."""
    sentences = [Sentence(each) for each in inputs]
    tagger.predict(sentences, mini_batch_size=batch_size)
    return [
        {
            (x.data_point.start_position, x.data_point.end_position, x.value): x.score
            for x in sentence.get_labels(tagger.label_type)
        }
        for sentence in sentences
    ]


def our_labels(doc):
    tags = {(t.idx, t.idx + len(t), t.tag_): t._.ctxemb_score for t in doc if t.tag}
    return tags | {(e.start_char, e.end_char, e.label_): e._.ctxemb_score for e in doc.ents}
