"""`spacy-ctxemb.PooledFlair.v1`: each token's vector, beside a memory of its word's other uses."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import srsly
from spacy.tokens import Doc
from thinc.api import Model, deserialize_attr, serialize_attr

from ...errors import check_choice, check_sizes
from ...io.extras import torch
from ...predict.pooled_memory import POOLINGS, PooledMemory
from ...text.sentences import distinct_words, word_rows
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    concatenate,
    gradients,
    initialize_child,
    no_backprop,
    on_host,
    select_rows,
    words_to_output,
    zeros_for,
)
from ..options import LayerOptions, declare, options_of


@dataclass(kw_only=True)
class PooledFlairOptions(LayerOptions):
    """The settings of `build_pooled_flair`. `freeze_memory` switches the last two."""

    architecture: ClassVar[str] = "spacy-ctxemb.PooledFlair"
    only_capitalized: bool
    frozen: bool
    keep_learning: bool


def build_pooled_flair(
    embed: Embedder,
    *,
    pooling: str = "min",
    only_capitalized: bool = False,
    memory_mb: int = 200,
    frozen: bool = False,
    keep_learning: bool = False,
) -> Embedder:
    """Build an embedder that adds to each vector a pool of all vectors that its word has had.

    Training fills the memory. At prediction, a Doc's own uses are pooled with it and forgotten.

    frozen: only read the memory, in training too.
    keep_learning: remember the words of every Doc, so that results depend on earlier calls.
    """
    check_choice("pooling", pooling, POOLINGS)
    check_sizes(memory_mb=memory_mb)
    options = PooledFlairOptions(
        reach="word", only_capitalized=only_capitalized, frozen=frozen, keep_learning=keep_learning
    )
    return Model(
        "ctxemb_pooled_flair",
        forward,
        init=init,
        dims={"nO": None},
        attrs=declare(options, memory=PooledMemory(pooling, memory_mb * 10**6)),
        layers=[embed],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Set each word's pool beside its own vector."""
    options, (words, which) = options_of(model, PooledFlairOptions), distinct_words(docs)
    if not any(map(len, docs)):
        return zeros_for(model, docs), no_backprop
    embedded, rows = ChildVectors(model, model.layers[0], docs, is_train), word_rows(docs)
    is_pooled = np.array([w[0].isupper() or not options.only_capitalized for w in words], bool)
    memory, learns = model.attrs["memory"], is_train or options.keep_learning
    groups = [np.flatnonzero(is_pooled[which])]
    if not (learns or options.frozen):
        # Each Doc is pooled alone, so that its result does not depend on its batch.
        ends = np.cumsum([len(doc) for doc in docs])
        groups = np.split(groups[0], np.searchsorted(rows[groups[0]], ends[:-1]))
    with gradients(is_train):
        local = select_rows(embedded.vectors, rows)
        pooled: Any = on_host(local).copy()
        for tokens in groups:
            numbers, places = np.unique(which[tokens], return_inverse=True)
            uses = [words[number] for number in numbers], places, pooled[tokens]
            pooled[tokens] = memory.recall(*uses) if options.frozen else memory.pool(*uses, learns)
        if not isinstance(local, np.ndarray):
            pooled = torch.as_tensor(pooled, device=local.device)
        return words_to_output(model, docs, concatenate([local, pooled], axis=1), [embedded])


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Initialise the wrapped layer. The output is twice as wide."""
    model.set_dim("nO", 2 * initialize_child(model.layers[0], X))


@serialize_attr.register(PooledMemory)
def _save_memory(_: Any, memory: PooledMemory, name: str, model: Embedder) -> bytes:
    return bytes(srsly.msgpack_dumps(memory.contents()))


@deserialize_attr.register(PooledMemory)
def _load_memory(memory: PooledMemory, data: bytes, name: str, model: Embedder) -> PooledMemory:
    memory.restore(srsly.msgpack_loads(data))
    return memory
