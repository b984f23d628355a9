"""Reading a column file when there is a vocabulary and no pipeline."""

from collections.abc import Iterator
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc
from spacy.vocab import Vocab

from .options import ReadOptions
from .reader import read_docs


def read_columns(path: Path, vocab: Vocab, options: ReadOptions) -> Iterator[Doc]:
    """The Docs of a column file. It has its own tokens, so no tokenizer is needed."""
    return read_docs(path, Language(vocab), options)
