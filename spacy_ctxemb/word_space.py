"""Word vectors in memory, and as a spaCy pipeline on disk."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from spacy.attrs import LOWER
from spacy.language import Language
from spacy.vectors import Vectors
from spacy.vocab import Vocab
from thinc.api import NumpyOps

from .errors import CtxembError
from .io.checkpoint import CONFIG_FILE, bundled_names, check_pipeline_files, read_config
from .io.outputs import pipeline_kind, save_pipeline
from .predict.packing import Floats
from .predict.pretrained import reading
from .text.languages import load_pipeline

# Subword vectors have no keys, so their training words are kept beside them.
_WORDS_FILE = "words.json"
VECTORS_OUTPUT = pipeline_kind("ctxemb vectors", _WORDS_FILE)
# A word language model's first rows stand for unknown words, and for a sentence's start and end.
_SPECIAL_WORDS = 3
_COMPOSED_AT_ONCE = 5000
_on_host = NumpyOps().asarray2f  # A pipeline's table may be on a GPU.


@dataclass
class WordSpace:
    """Static word vectors.

    words: one for each row of `matrix`, the commonest first.
    matrix: (words, width).
    aliases: more spellings, each with the row that it shares.
    compose: for subword vectors, a function that gives any word a vector from its spelling.
    """

    words: list[str]
    matrix: Floats
    aliases: Mapping[str, int] = field(default_factory=dict)
    compose: Callable[[list[str]], Floats] | None = None

    def __post_init__(self) -> None:
        self.rows = {**self.aliases, **{word: row for row, word in enumerate(self.words)}}

    def find(self, word: str) -> int | None:
        """The row of a word, or else of its lower-case form."""
        return self.rows.get(word, self.rows.get(word.lower()))

    def knows(self, word: str) -> bool:
        """Whether `vectors` has a vector for the word."""
        return self.compose is not None or self.find(word) is not None

    def vectors(self, words: Sequence[str]) -> Floats:
        """The words' vectors as (words, width). An unknown word is an error."""
        if unknown := [word for word in words if not self.knows(word)]:
            raise CtxembError(f"There is no vector for {', '.join(map(repr, unknown[:10]))}.")
        if self.compose is not None and words:
            return self.compose(list(words))
        return self.matrix.take(np.array([self.find(word) for word in words], dtype=int), axis=0)


def unit(vectors: Floats) -> Floats:
    """The vectors along the last axis, scaled to length 1. Zeros stay zeros."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


def is_checkpoint(source: str | Path) -> bool:
    """Whether a source names a language model, and not a spaCy pipeline."""
    return str(source) in bundled_names() or (Path(source) / CONFIG_FILE).is_file()


def without_components(source: str | Path, exclude: Sequence[str] = ()) -> Language:
    """Open only a pipeline's tokenizer and vocabulary."""
    check_pipeline_files(source)
    return load_pipeline(source, config={"nlp.pipeline": [], "nlp.disabled": []}, exclude=exclude)


def load_space(source: str | Path) -> WordSpace:
    """Open the vectors of a spaCy pipeline, by its folder or name, or of an `nlm` checkpoint."""
    if is_checkpoint(source):
        return _space_of_language_model(source)
    if Path(source).is_file():
        raise CtxembError(
            f"{source} is a file. Convert it first: ctxemb vectors import {source} -o DIR"
        )
    vocab = without_components(source).vocab
    if not vocab.vectors.size:
        raise CtxembError(f"The pipeline {source} has no static vectors.")
    if vocab.vectors.mode == "default":
        return _space_of_words(vocab)
    return _space_of_subwords(vocab, Path(source) / _WORDS_FILE)


def _space_of_language_model(source: str | Path) -> WordSpace:
    if read_config(source).get("kind") in ("flair", "elmo"):
        raise CtxembError(
            f"{source} is a language model, whose vectors depend on the context. `neighbors` and "
            "`plot` take one together with --text."
        )
    with reading(source, "nlm") as checkpoint:
        words = checkpoint.config["vocabulary"]
        table = np.asarray(checkpoint.tensors["table.weight"], np.float32)
        if len(words) != len(table):
            raise ValueError(f"{len(words):,} words have {len(table):,} vectors")
    return WordSpace(words[_SPECIAL_WORDS:], table[_SPECIAL_WORDS:])


def _space_of_words(vocab: Vocab) -> WordSpace:
    """Several spellings may share a row. The first stands for it, in lower case if that is one."""
    strings, matrix = vocab.strings, _on_host(vocab.vectors.data)
    rows = {strings[key]: row for key, row in vocab.vectors.key2row.items() if key in strings}
    names: dict[int, str] = {}
    for word, row in rows.items():
        names.setdefault(row, word.lower() if rows.get(word.lower()) == row else word)
    places = {row: place for place, row in enumerate(sorted(names))}
    if len(places) < len(matrix):
        matrix = matrix[list(places)]
    aliases = {word: places[row] for word, row in rows.items() if names[row] != word}
    return WordSpace([names[row] for row in places], matrix, aliases)


def _space_of_subwords(vocab: Vocab, words_file: Path) -> WordSpace:
    table = vocab.vectors

    def compose(words: list[str]) -> Floats:
        keys = [word.lower() for word in words] if table.attr == LOWER else words
        parts = [_on_host(table.data[:0])]
        for start in range(0, len(keys), _COMPOSED_AT_ONCE):
            parts.append(_on_host(table.get_batch(keys[start : start + _COMPOSED_AT_ONCE])))
        return np.concatenate(parts)

    words = json.loads(words_file.read_bytes()) if words_file.exists() else list(vocab.strings)
    return WordSpace(words, compose(words), compose=compose)


def save_space(space: WordSpace, nlp: Language, folder: Path, table: Vectors | None = None) -> None:
    """Save a pipeline with these vectors as its own.

    table: the subword vectors that the space stands for, if any.
    """
    if table is None:
        table = Vectors(strings=nlp.vocab.strings, data=space.matrix.astype("f", copy=False))
        # The words go before the aliases, so that each is the first spelling of its row.
        for word in [*space.words, *space.aliases]:
            table.add(nlp.vocab.strings.add(word), row=space.rows[word])
    nlp.vocab.vectors = table
    save_pipeline(nlp, folder, VECTORS_OUTPUT)
    if table.mode != "default":
        (folder / _WORDS_FILE).write_text(json.dumps(space.words), encoding="ascii")
