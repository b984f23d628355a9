"""`spacy-ctxemb.WordLookup.v1`: a trained vector for each word of the training data."""

from typing import Any

import numpy as np
from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError, check_sizes
from ...predict.word_table import UNKNOWN_ROW, WordTable
from ...text.sentences import distinct_words
from ..bridge import Embedder, Output, empty_output, gradients, words_to_output
from ..options import LayerOptions, declare
from ..shim import TorchShim, network_of, shim_of

_ATTRIBUTES = ("ORTH", "LOWER", "NORM", "PREFIX", "SUFFIX", "SHAPE")


def build_word_lookup(
    *, width: int = 64, attr: str = "LOWER", max_words: int = 100_000
) -> Embedder:
    """Build an embedder with a row for each of the first `max_words` words seen in training.

    All other words share one row, which is trained on the tokens that `[training] dropout` hits.
    """
    check_sizes(width=width, max_words=max_words)
    if attr.upper() not in _ATTRIBUTES:
        raise CtxembError(f"attr is one of {', '.join(_ATTRIBUTES)}, not {attr!r}.")
    return Model(
        "ctxemb_word_lookup",
        forward,
        init=init,
        dims={"nO": width},
        attrs=declare(
            LayerOptions(reach="word"), attr=attr.upper(), max_words=max_words, dropout_rate=0.0
        ),
        shims=[TorchShim("embed.tables.WordTable", predict=WordTable)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Look the words up. In training, new words get rows first."""
    table = network_of(model, is_train)
    words, which = distinct_words(docs, model.attrs["attr"])
    if not words:
        return empty_output(model, docs)
    if is_train:
        table.learn(words)
    rows = table.find(words)[which]
    if is_train and (rate := model.attrs["dropout_rate"]):
        rows[np.random.random(len(rows)) < rate] = UNKNOWN_ROW
    with gradients(is_train):
        return words_to_output(model, docs, table(rows))


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the table, and give it the words of the sample."""
    shim, width = shim_of(model), model.get_dim("nO")
    if not shim.is_built:
        spread = (3 / width) ** 0.5
        shim.create(words=[], width=width, max_words=model.attrs["max_words"], spread=spread)
        network_of(model, is_train=True).learn(distinct_words(X or [], model.attrs["attr"])[0])
