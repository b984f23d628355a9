"""Passing a batch through a transformer's frozen layers, and then through its trained ones.

On a CPU, torch runs only the layers that are learning. On a GPU it runs them all.
"""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...io.extras import Tensor, torch
from ...predict.gpu_memory import batch_scale, in_halves
from ...predict.packing import Floats, Indices, add_rows, alike_groups, bounded_groups
from ...predict.threads import thread_count
from ...predict.transformer import Transformer
from ...predict.word_pieces import Windows
from ..bridge import Embedder, concatenate, gradients, on_host
from ..options import is_narrow_in_training, precision_of
from ..shim import device_of, is_on_gpu, network_of, shim_of
from .sentence_cache import SentenceCache

if TYPE_CHECKING:
    from .transformer import TransformerOptions

# The layer's second shim has no weights. It keeps what updates leave alone.
FROZEN = 1
# The pieces that are read at once. A CPU is fastest when their states fit its cache.
_PREDICTED_PIECES, _LEARNED_PIECES = 512, 2048


def frozen_network(model: Embedder, precision: str) -> Transformer:
    """The CPU's network, for the table and the frozen layers alone: an update does not renew it."""
    shim = shim_of(model)
    return shim_of(model, FROZEN).derived(
        "network",
        (precision, thread_count()),
        lambda: Transformer(shim.weights, shim.spec, precision),
    )


class Reader:
    """Reads one batch of windows."""

    def __init__(self, model: Embedder, options: "TransformerOptions", is_train: bool) -> None:
        self._model, self._dropout = model, options.dropout
        self._on_gpu, self._precision = is_on_gpu(model), precision_of(model)
        self._width, depth = shim_of(model).spec["width"], shim_of(model).spec["depth"]
        first_trained = max(depth - options.fine_tune, 0)
        self._frozen, self._trained = range(first_trained), range(first_trained, depth)
        # Block -1 stands for the input of the first block, which counts as a layer too.
        self._summed = range(max(depth - options.layers, -1), depth)
        self._is_train, self._learns = is_train, is_train and len(self._trained) > 0
        self._cache = None
        holder = shim_of(model, FROZEN)
        if options.cache_mb and self._frozen and (is_train or holder.has_derived("cache")):
            settings = options.name, self._precision, self._frozen, self._summed
            self._cache = holder.derived(
                "cache", settings, lambda: SentenceCache(options.cache_mb * 10**6)
            )

    def embed_words(self, windows: Windows, words: int) -> Any:
        """(words, width). Where windows overlap, a piece counts once for each."""
        order = np.argsort(-windows.lengths, kind="stable")
        parts = self._batches(windows.lengths[order])
        counts = np.bincount(windows.owners + 1)[1:, None].astype(np.float32) * len(self._summed)
        if not self._on_gpu and not self._learns:
            sums = np.zeros((words, self._width), np.float32)
            for group in (windows.select(order[part]) for part in parts):
                add_rows(sums, group.owners, self._sum_of_layers(group))
            return np.divide(sums, counts, out=sums)
        # The last row collects the markers, whose owner is -1.
        totals = torch.zeros(words + 1, self._width, device=device_of(self._model))

        def add(part: slice) -> None:
            group = windows.select(order[part])
            owners = self._as_tensor(group.owners % (words + 1))
            totals.index_add_(0, owners, self._sum_of_layers(group))

        for part in parts:
            if self._learns:  # The gradient needs all parts' states, so halving saves nothing.
                add(part)
            else:
                in_halves(add, part)
        return totals[:words] / self._as_tensor(counts)

    def _as_tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=device_of(self._model))

    def _batches(self, lengths: Indices) -> Iterable[slice]:
        """Cut windows, which are sorted longest first, into the runs that are read at once."""
        if not self._on_gpu:
            budget = _LEARNED_PIECES if self._learns else _PREDICTED_PIECES
            return bounded_groups(lengths.tolist(), budget)
        # A GPU's attention pads to the longest. In an update, a second run costs more than that.
        budget = _LEARNED_PIECES * batch_scale(device_of(self._model))
        if self._is_train and len(lengths) * lengths[0] <= budget:
            return [slice(0, len(lengths))]
        return alike_groups(lengths, budget)

    def _sum_of_layers(self, windows: Windows) -> Any:
        """(pieces, width): the sum of the outputs of the layers that are to be averaged."""
        with gradients(False):
            states, total = self._cached(windows) if self._cache else self._read_frozen(windows)
        if not self._trained:
            return self._as_tensor(total) if self._on_gpu else total
        if self._on_gpu or self._learns:
            states, total = self._as_tensor(states), self._as_tensor(total)
            return total + self._run_in_torch(states, windows, self._trained, self._learns)[1]
        network = shim_of(self._model).cpu_network(self._model, precision=self._precision)
        return total + network.run(states, windows.lengths, self._trained, self._summed)[1]

    def _read_frozen(self, windows: Windows) -> tuple[Any, Any]:
        """The last frozen layer's states, and the frozen layers' part of that sum."""
        if self._on_gpu:
            inputs = network_of(self._model, False).embed(windows.ids, windows.lengths)
            states, total = self._run_in_torch(inputs, windows, self._frozen, learns=False)
        else:
            network = frozen_network(self._model, self._precision)
            inputs = network.embed(windows.ids, windows.lengths)
            states, total = network.run(inputs, windows.lengths, self._frozen, self._summed)
        return states, total + inputs if -1 in self._summed else total

    def _cached(self, windows: Windows) -> tuple[Floats, Floats]:
        """As `_read_frozen`. Of its two results, the cache keeps only what will be used."""
        assert self._cache is not None
        has_total = self._summed.start < self._frozen.stop
        each = np.split(windows.ids, np.cumsum(windows.lengths)[:-1])
        # The cache takes sentences of strings, so a window's ids stand in for its words.
        keys = [tuple(map(str, ids.tolist())) for ids in each]
        numbers = {key: number for number, key in enumerate(keys)}

        def compute(new: Any) -> Floats:
            states, total = self._read_frozen(windows.select(np.array([numbers[k] for k in new])))
            kept = []
            if self._trained:
                kept.append(states)
            if has_total:
                kept.append(total)
            return on_host(concatenate(kept, axis=1))

        found = self._cache.embed(keys, compute)
        states = np.ascontiguousarray(found[:, : self._width])
        return states, found[:, -self._width :] if has_total else np.zeros(1, np.float32)

    def _run_in_torch(self, states: Tensor, windows: Windows, blocks: range, learns: bool) -> Any:
        """As `Transformer.run`, in the precision that suits these blocks."""
        precision = self._precision
        if learns:
            precision = "bfloat16" if is_narrow_in_training(self._model) else "float32"
        narrow = {"float16": torch.float16, "bfloat16": torch.bfloat16}.get(precision)
        network, dropout = network_of(self._model, learns), self._dropout if learns else 0.0
        if narrow and not learns:  # Autocast would cast the weights again for each batch.
            holder = shim_of(self._model, FROZEN if blocks is self._frozen else 0)
            make = partial(network.narrowed, blocks, narrow)
            network = holder.derived("narrowed", (narrow, blocks, states.device), make)
        with torch.autocast(states.device.type, narrow, enabled=narrow is not None):
            return network.run(states, windows.lengths, blocks, self._summed, dropout)
