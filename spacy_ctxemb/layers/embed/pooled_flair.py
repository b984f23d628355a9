"""`spacy-ctxemb.PooledFlair.v1`: each token's vector, beside a memory of its word's other uses."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import srsly
from spacy.tokens import Doc
from thinc.api import Model, deserialize_attr, serialize_attr

from ...errors import check_choice, check_sizes
from ...io.extras import torch
from ...predict.packing import Floats, Indices, positions_within, starts_of
from ...predict.word_table import word_key
from ...text.sentences import distinct_words, word_rows
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    concatenate,
    empty_output,
    gradients,
    initialize_child,
    on_host,
    select_rows,
    words_to_output,
)
from ..options import LayerOptions, declare, options_of

POOLINGS = ("min", "max", "mean", "fade")
_BYTES_PER_ENTRY = 300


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
        return empty_output(model, docs)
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


class PooledMemory:
    """Holds for each word a vector that is pooled over its uses so far, and the number of uses.

    That follows Akbik et al. (2019). Above `max_bytes`, the words that were seen longest ago are
    forgotten.
    """

    def __init__(self, pooling: str, max_bytes: int) -> None:
        self.pooling, self.max_bytes = pooling, max_bytes
        self.restore({"words": [], "vectors": [], "counts": []})

    def recall(self, words: Sequence[str], which: Indices, vectors: Floats) -> Floats:
        """Returns (tokens, width): the memory of each token's word, or else the token's own vector.

        words: the distinct words.
        which: (tokens,), the word of each token.
        vectors: (tokens, width), the tokens' contextual vectors.
        """
        with self._lock:
            found = [self._entries.get(key) for key in map(word_key, words)]
        recalled, is_known = vectors.copy(), np.array([e is not None for e in found], bool)
        if is_known.any():
            known, rows = np.stack([entry[0] for entry in found if entry]), is_known[which]
            recalled[rows] = known[(np.cumsum(is_known) - 1)[which[rows]]]
        return recalled

    def pool(self, words: Sequence[str], which: Indices, vectors: Floats, keep: bool) -> Floats:
        """As `recall`, but these uses count as well. keep: whether they stay in the memory."""
        if not len(words):
            return vectors
        keys = list(map(word_key, words))
        with self._lock:
            memories, counts = self._with_uses(keys, which, vectors)
            if keep:
                self._store(keys, memories, counts)
        return memories[which]

    def _with_uses(
        self, words: Sequence[int], which: Indices, vectors: Floats
    ) -> tuple[Floats, list[int]]:
        counts = np.bincount(which)
        uses, firsts = vectors[np.argsort(which, kind="stable")], starts_of(counts)
        entries = [self._entries.get(w, (uses[i], 0)) for w, i in zip(words, firsts, strict=True)]
        old, seen = np.stack([v for v, _ in entries]), np.array([n for _, n in entries])
        if self.pooling == "mean":
            totals = old * seen[:, None] + np.add.reduceat(uses, firsts)
            pooled = totals / (seen + counts)[:, None]
        elif self.pooling == "fade":
            # Each use halves the weight of all that came before it.
            ages = np.repeat(counts, counts) - positions_within(counts)
            recent = np.add.reduceat(uses * 0.5 ** ages[:, None], firsts)
            pooled = old * 0.5 ** counts[:, None] + recent
        else:
            extreme = np.minimum if self.pooling == "min" else np.maximum
            pooled = extreme(old, extreme.reduceat(uses, firsts))
        return pooled.astype(np.float32), (seen + counts).tolist()

    def _store(self, words: Sequence[int | str], vectors: Floats, counts: Sequence[int]) -> None:
        for word, vector, count in zip(map(word_key, words), vectors, counts, strict=True):
            if self._entries.pop(word, None) is None:
                self.bytes += _BYTES_PER_ENTRY + vector.nbytes
            self._entries[word] = vector.copy(), count
        while self.bytes > self.max_bytes:
            _, (vector, _) = self._entries.popitem(last=False)
            self.bytes -= _BYTES_PER_ENTRY + vector.nbytes

    def contents(self) -> dict[str, Any]:
        """The words' hashes, their vectors and their counts, for saving."""
        with self._lock:
            words, entries = list(self._entries), list(self._entries.values())
        vectors = np.array([vector for vector, _ in entries], dtype=np.float32)
        return {"words": words, "vectors": vectors, "counts": [count for _, count in entries]}

    def restore(self, contents: dict[str, Any]) -> None:
        """Replace the memory with what `contents` returned."""
        self._entries: OrderedDict[int, tuple[Floats, int]] = OrderedDict()
        self._lock, self.bytes = threading.Lock(), 0
        self._store(**contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return PooledMemory, (self.pooling, self.max_bytes), self.contents()

    __setstate__ = restore


@serialize_attr.register(PooledMemory)
def _save_memory(_: Any, memory: PooledMemory, name: str, model: Embedder) -> bytes:
    return bytes(srsly.msgpack_dumps(memory.contents()))


@deserialize_attr.register(PooledMemory)
def _load_memory(memory: PooledMemory, data: bytes, name: str, model: Embedder) -> PooledMemory:
    memory.restore(srsly.msgpack_loads(data))
    return memory
