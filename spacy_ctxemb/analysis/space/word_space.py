"""Word vectors in memory, and as a spaCy pipeline on disk."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from spacy.attrs import LOWER
from spacy.language import Language
from spacy.vectors import Vectors
from thinc.api import NumpyOps

from ...errors import CtxembError
from ...io.checkpoint import CONFIG_FILE, bundled_names, check_pipeline_files, read_config
from ...io.outputs import pipeline_kind, save_pipeline
from ...nn.embed.bilm import END, START
from ...nn.pretrained import load_nlm
from ...predict.packing import Floats
from ...text.languages import load_pipeline

# Subword vectors have no keys, so their training words are kept beside them.
_WORDS_FILE = "words.json"
VECTORS_OUTPUT = pipeline_kind(
    "ctxemb vectors",
    _WORDS_FILE,
    unmarked=lambda _, meta: not meta.get("components") and meta.get("vectors", {}).get("width"),
)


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


def load_space(source: str | Path) -> WordSpace:
    """Open the vectors of a spaCy pipeline, by its folder or name, or of an `nlm` checkpoint."""
    if str(source) in bundled_names() or (Path(source) / CONFIG_FILE).is_file():
        if read_config(source).get("kind") in ("flair", "elmo"):
            raise CtxembError(
                f"{source} is a language model, whose vectors depend on the context. `neighbors` "
                "and `plot` take one together with --text."
            )
        nlm = load_nlm(source)
        rows = [i for i, word in enumerate(nlm.words) if i and word not in (START, END)]
        return WordSpace([nlm.words[i] for i in rows], nlm.table.weight.detach().numpy()[rows])
    if Path(source).is_file():
        raise CtxembError(
            f"{source} is a file. Convert it first: ctxemb vectors import {source} -o DIR"
        )
    check_pipeline_files(source)
    vocab = load_pipeline(source, config={"nlp.pipeline": [], "nlp.disabled": []}).vocab
    table, words_file = vocab.vectors, Path(source) / _WORDS_FILE
    to_numpy = NumpyOps().asarray2f  # The table may be on a GPU.
    if not table.size:
        raise CtxembError(f"The pipeline {source} has no static vectors.")
    if table.mode != "default":
        words = json.loads(words_file.read_bytes()) if words_file.exists() else list(vocab.strings)

        def compose(words: list[str]) -> Floats:
            words = [word.lower() for word in words] if table.attr == LOWER else words
            parts = (table.get_batch(words[i : i + 5000]) for i in range(0, len(words), 5000))
            return np.concatenate([to_numpy(table.data[:0]), *map(to_numpy, parts)])

        return WordSpace(words, compose(words), compose=compose)
    keys = {vocab.strings[key]: row for key, row in table.key2row.items() if key in vocab.strings}
    firsts = dict(sorted({row: word for word, row in reversed(keys.items())}.items()))
    # Of a row's spellings, as in uncased vectors, the lower-case one stands for it.
    firsts = {r: w.lower() if keys.get(w.lower()) == r else w for r, w in firsts.items()}
    places, matrix = {row: place for place, row in enumerate(firsts)}, to_numpy(table.data)
    aliases = {word: places[row] for word, row in keys.items() if firsts[row] != word}
    matrix = matrix if len(firsts) == len(matrix) else matrix[list(firsts)]
    return WordSpace(list(firsts.values()), matrix, aliases)


def save_space(space: WordSpace, nlp: Language, folder: Path, table: Vectors | None = None) -> None:
    """Save a pipeline with these vectors as its own.

    table: the subword vectors that the space stands for, if any.
    """
    if table is None:
        table = Vectors(strings=nlp.vocab.strings, data=space.matrix.astype("f", copy=False))
        for word, row in {**{w: i for i, w in enumerate(space.words)}, **space.aliases}.items():
            table.add(nlp.vocab.strings.add(word), row=row)
    nlp.vocab.vectors = table
    save_pipeline(nlp, folder, VECTORS_OUTPUT)
    if table.mode != "default":
        (folder / _WORDS_FILE).write_text(json.dumps(space.words), encoding="ascii")
