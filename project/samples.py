"""Reading a public corpus into memory, for the measurements that train on a part of it."""

from collections.abc import Callable, Sequence
from pathlib import Path

import spacy
from spacy.tokens import Doc

from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs

from .corpora import CORPORA


def read_parts(name: str, data: Path) -> list[list[Doc]]:
    """The sentences or texts of a corpus: its training, dev and test data."""
    corpus = CORPORA[name]
    nlp = spacy.blank(corpus.lang)

    def read(file: str) -> list[Doc]:
        options = ReadOptions(corpus.task, corpus.column, corpus.encoding, split_documents=True)
        return list(read_docs(data / file, nlp, options))

    train, dev, test = (read(file) if file else [] for file in corpus.files)
    if not dev:
        cut = len(train) - corpus.held_out(len(train))
        train, dev = train[:cut], train[cut:]
    return [train, dev, test]


def with_labels(docs: Sequence[Doc], is_kept: Callable[[str], bool]) -> list[Doc]:
    """Copies without the other entities."""
    copies = [doc.copy() for doc in docs]
    for doc in copies:
        doc.set_ents([entity for entity in doc.ents if is_kept(entity.label_)])
    return copies
