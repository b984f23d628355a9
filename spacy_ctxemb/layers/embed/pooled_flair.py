"""`spacy-ctxemb.PooledFlair.v1`: each token's vector, beside a memory of its word's other uses."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar

import numpy as np
import srsly
import torch
from spacy.tokens import Doc
from thinc.api import Model, deserialize_attr, serialize_attr

from ...errors import check_choice, check_sizes
from ...nn.embed.pooled_memory import POOLINGS, PooledMemory
from ...text.sentences import distinct_words, word_rows
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    initialize_child,
    no_backprop,
    select_rows,
    spread_rows,
    to_output,
    zeros_for,
)
from ..options import (
    LayerOptions,
    declare,
    options_of,
)


@dataclass(kw_only=True)
class PooledFlairOptions(LayerOptions):
    """The settings of `build_pooled_flair`. `freeze_memory` switches `frozen`."""

    architecture: ClassVar[str] = "spacy-ctxemb.PooledFlair"
    only_capitalized: bool
    frozen: bool


def build_pooled_flair(
    embed: Embedder,
    *,
    pooling: str = "min",
    only_capitalized: bool = False,
    memory_mb: int = 200,
    frozen: bool = False,
) -> Embedder:
    """Build an embedder that adds to each vector a pool of all vectors that its word has had.

    Unless it is `frozen`, every batch changes the memory, at prediction too.
    """
    check_choice("pooling", pooling, POOLINGS)
    check_sizes(memory_mb=memory_mb)
    options = PooledFlairOptions(reach="word", only_capitalized=only_capitalized, frozen=frozen)
    return Model(
        "ctxemb_pooled_flair",
        forward,
        init=init,
        dims={"nO": None},
        attrs=declare(options, memory=PooledMemory(pooling, memory_mb * 10**6)),
        layers=[embed],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Put the batch's vectors into the memory, and set each word's pool beside its own."""
    options, (words, which) = options_of(model, PooledFlairOptions), distinct_words(docs)
    if not any(map(len, docs)):
        return zeros_for(model, docs), no_backprop
    embedded, rows = ChildVectors(model, model.layers[0], docs, is_train), word_rows(docs)
    is_pooled = np.array([w[0].isupper() or not options.only_capitalized for w in words], bool)
    tokens = is_pooled[which]
    with torch.set_grad_enabled(is_train):
        local = select_rows(embedded.tensor, rows)
        pooled = local.detach().cpu().numpy().copy()
        pooled[tokens] = model.attrs["memory"].recall(
            list(compress(words, is_pooled)),
            (np.cumsum(is_pooled) - 1)[which[tokens]],
            pooled[tokens],
            learn=not options.frozen,
        )
        vectors = torch.cat([local, torch.as_tensor(pooled, device=local.device)], dim=1)
        return to_output(model, docs, spread_rows(vectors, rows, docs), [embedded])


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
