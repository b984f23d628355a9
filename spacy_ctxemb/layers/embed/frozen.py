"""`spacy-ctxemb.Frozen.v1`: any embedder, used but never trained."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from spacy.attrs import ORTH, SENT_START, SPACY
from spacy.tokens import Doc
from thinc.api import Model

from ...text.sentences import word_rows
from ..bridge import (
    Embedder,
    Output,
    as_tensor,
    empty_output,
    initialize_child,
    join_arrays,
    on_host,
    select_rows,
    words_to_output,
)
from ..options import LayerOptions, declare, options_of
from ..shim import TorchShim, is_on_gpu, shim_of
from .sentence_cache import SentenceCache
from .standardizing import measure_columns, standardize


@dataclass(kw_only=True)
class FrozenOptions(LayerOptions):
    """The settings of `build_frozen`."""

    standardize: bool
    cache_mb: int


def build_frozen(embed: Embedder, *, standardize: bool = False, cache_mb: int = 2000) -> Embedder:
    """Wrap an embedder so that it is only used to predict: no dropout, gradient or weight decay.

    cache_mb: the memory for its vectors, from the first training step on. They are found by a Doc's
        tokens, spaces and sentences, so set 0 for a layer that reads other annotation.
    """
    return Model(
        "ctxemb_frozen",
        forward,
        init=init,
        dims={"nO": None},
        params={"mean": None, "scale": None},
        attrs=declare(FrozenOptions(reach="word", standardize=standardize, cache_mb=cache_mb)),
        layers=[embed],
        refs={"embed": embed},
        shims=[TorchShim(None)],  # It only holds the cache.
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Take each Doc's vectors from the cache, or else from the wrapped layer."""
    if not len(rows := word_rows(docs)):
        return empty_output(model, docs)
    shim, limit = shim_of(model), options_of(model, FrozenOptions).cache_mb * 10**6
    filled = [doc for doc in docs if len(doc)]
    if limit and (is_train or shim.has_derived("cache")):
        by_key = dict(zip(keys := list(map(_key, filled)), filled, strict=True))
        cache = shim.derived("cache", None, lambda: SentenceCache(limit))
        vectors: Any = cache.embed(keys, lambda new: on_host(_predict(model, map(by_key.get, new))))
    else:
        vectors = _predict(model, filled)
    if is_on_gpu(model):
        vectors = as_tensor(model.ops.asarray(vectors))
    return words_to_output(model, docs, standardize(model, select_rows(vectors, rows)))


def _predict(model: Embedder, docs: Iterable[Any]) -> Any:
    return join_arrays(model, list(model.layers[0].predict(list(docs))))


def _key(doc: Doc) -> tuple[str, ...]:
    """One string for each token, which holds all that the vectors are taken to depend on."""
    return tuple(row.tobytes().decode("latin-1") for row in doc.to_array([ORTH, SPACY, SENT_START]))


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Initialise the wrapped layer, and measure its columns."""
    model.set_dim("nO", initialize_child(model.layers[0], X))
    if options_of(model, FrozenOptions).standardize:
        measure_columns(model, X or [])
