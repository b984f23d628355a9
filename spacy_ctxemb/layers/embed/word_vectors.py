"""`spacy-ctxemb.WordVectors.v1`: the pipeline's static vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.attrs import ORTH
from spacy.tokens import Doc
from spacy.vocab import Vocab
from thinc.api import Model, get_array_module

from ...errors import CtxembError, warn
from ...predict.word_table import UNKNOWN_ROW, WordTable
from ...text.accents import other_forms
from ...text.letter_case import in_other_case
from ...text.sentences import distinct_words, word_rows
from ..bridge import (
    Embedder,
    Output,
    as_tensor,
    empty_output,
    gradients,
    take_rows,
    words_to_output,
)
from ..options import LayerOptions, declare, options_of
from ..shim import TorchShim, network_of, shim_of, uses_torch

_HOW_TO_ADD = "Give them with --paths.vectors, such as en_core_web_lg"


@dataclass(kw_only=True)
class WordVectorsOptions(LayerOptions):
    """The settings of `build_word_vectors` that are not saved with the weights."""

    optional: bool
    fine_tune: bool
    max_words: int


def build_word_vectors(
    *,
    optional: bool = False,
    fine_tune: bool = False,
    max_words: int = 100_000,
    other_case: bool = False,
) -> Embedder:
    """Build an embedder that gives each word its vector from the pipeline's vocabulary.

    A word without a vector takes that of its lower-case form, or else zeros.

    optional: without vectors, have width 0 instead of failing.
    fine_tune: learn an offset for each training word. The vectors themselves never change.
    other_case: add the vector of the word in its other letter case, which doubles the width.
    """
    options = WordVectorsOptions(
        reach="word", optional=optional, fine_tune=fine_tune, max_words=max_words
    )
    return Model(
        "ctxemb_word_vectors",
        forward,
        init=init,
        dims={"nO": None},
        # `other_case` decides the width, so it is saved with the weights above this layer.
        attrs=declare(options, other_case=other_case),
        shims=[TorchShim("embed.tables.WordTable", predict=WordTable, trainable=fine_tune)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Look each distinct word up once, and add its learned offset if it has one."""
    width, shim = model.get_dim("nO") // _spellings(model), shim_of(model)
    if not width or not len(word_rows(docs)):
        return empty_output(model, docs)
    vocab = docs[0].vocab
    if (found := _width_of(vocab)) != width:
        raise CtxembError(
            f"This model was trained with static vectors of width {width}, and the pipeline's "
            f"have width {found}. Use it in a pipeline that has the same vectors."
        )
    words, which = distinct_words(docs, getattr(vocab.vectors, "attr", ORTH))
    spellings = [words]
    if model.attrs["other_case"]:
        spellings.append(list(map(in_other_case, words)))
    parts = [model.ops.asarray2f(_look_up(vocab, each)) for each in spellings]
    vectors, learns = model.ops.xp.concatenate(parts, axis=1), is_train and shim.trainable
    convert: Any = as_tensor if uses_torch(model, learns) else np.asarray
    with gradients(learns):
        vectors = convert(vectors)
        if shim.is_built:
            table = network_of(model, learns)
            if learns:
                table.learn(words)
            rows = table.find(words)
            is_learned = convert(model.ops.xp.asarray(rows != UNKNOWN_ROW))
            vectors = vectors + table(rows) * is_learned[:, None]
        return words_to_output(model, docs, take_rows(vectors, which))


def _spellings(model: Embedder) -> int:
    return 2 if model.attrs["other_case"] else 1


def _width_of(vocab: Vocab) -> int:
    return int(vocab.vectors.shape[1]) if vocab.vectors.size else 0


def _look_up(vocab: Vocab, words: list[str]) -> Any:
    table = vocab.vectors
    if table.mode != "default":
        return table.get_batch(words)
    found = [_row_of(vocab, word) for word in words]
    rows = get_array_module(table.data).asarray(found)  # type: ignore[no-untyped-call]
    vectors = table.data[rows]
    vectors[rows < 0] = 0
    return vectors


def _row_of(vocab: Vocab, word: str) -> int:
    """The row of a word, or else of its lower-case form, or else -1."""
    rows, keys = vocab.vectors.key2row, vocab.strings
    for case in (word, word.lower()):
        for form in (case,) if case.isascii() else (case, *other_forms(case)):
            if (row := rows.get(keys[form], -1)) >= 0:
                return int(row)
    return -1


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Take the width from the vectors of the sample's vocabulary."""
    options, shim = options_of(model, WordVectorsOptions), shim_of(model)
    if not model.has_dim("nO"):
        if not X:
            raise CtxembError("WordVectors needs a sample Doc to initialise: pass X=[doc].")
        if not (width := _width_of(X[0].vocab)):
            if not options.optional:
                raise CtxembError(
                    f"WordVectors needs static vectors, and the pipeline has none. {_HOW_TO_ADD}, "
                    "or set optional = true."
                )
            message = f"The pipeline has no static vectors, so none are used. {_HOW_TO_ADD}."
            warn(message)
        model.set_dim("nO", width * _spellings(model))
    if options.fine_tune and model.get_dim("nO") and not shim.is_built:
        shim.create(words=[], width=model.get_dim("nO"), max_words=options.max_words, spread=0.0)
