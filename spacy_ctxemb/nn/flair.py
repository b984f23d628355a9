"""Token vectors from character language models, by Flair's rule.

A model reads its delimiter, the tokens joined by spaces (reversed, for the backward model) and
one more space. A token's vector is the state after the space that follows it in that order.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .char_lm import CharLM
from .engine import RecurrentEngine
from .kernels import Floats, PackedLinear, input_bias
from .packing import Indices, Packing, bounded_groups, reversal
from .recurrent import RecurrentLayer
from .threads import side_by_side, thread_share

Sentence = tuple[str, ...]

# The most that one group of sentences may take up in states kept for every character.
_GROUP_BYTES = 2**27
# With few rows, a step's time is that of loading the weights. If a last-level cache holds one
# direction's but not both, the directions take turns, each on all cores.
_FEW_SENTENCES = 2
_ONE_FITS_THE_CACHE = range(10 * 2**20, 24 * 2**20)
_BYTES_PER_WEIGHT = {"float32": 4, "float16": 2, "int8": 1}


class CharLMs(nn.Module):
    """The models of one embedder. A `ModuleDict` cannot have the key "forward"."""

    def __init__(self, by_direction: Mapping[str, CharLM]) -> None:
        super().__init__()
        self.by_direction = dict(by_direction)
        self.width = sum(lm.width for lm in by_direction.values())
        for direction, lm in by_direction.items():
            self.add_module(f"{direction}_lm", lm)


@dataclass(frozen=True)
class Reading:
    """Sentences as one model reads them: all ids, their lengths, and each token's position."""

    ids: Indices
    lengths: Indices
    token_positions: Indices

    @classmethod
    def of(cls, sentences: Sequence[Sentence], lm: CharLM, direction: str) -> "Reading":
        delimiter, step = lm.shape.delimiter, 1 if direction == "forward" else -1
        texts = [f"{delimiter}{' '.join(sentence)[::step]} " for sentence in sentences]
        counts = np.fromiter(map(len, sentences), np.int64)
        sizes = np.fromiter(map(len, chain.from_iterable(sentences)), np.int64) + 1
        order = slice(None) if step == 1 else reversal(counts)
        delimiters = len(delimiter) * np.repeat(np.arange(1, len(counts) + 1), counts)
        positions = (np.cumsum(sizes[order]) + delimiters - 1)[order]
        ids = lm.encode("".join(texts)).astype(np.int64)
        return cls(ids, np.fromiter(map(len, texts), np.int64), positions)


def _groups(sentences: Sequence[Sentence], lm: CharLM) -> list[Sequence[Sentence]]:
    characters = [sum(map(len, sentence)) + len(sentence) for sentence in sentences]
    budget = _GROUP_BYTES // (4 * 6 * lm.shape.hidden_size)
    return [sentences[group] for group in bounded_groups(characters, budget)]


def embed_with_torch(models: Mapping[str, CharLM], sentences: Sequence[Sentence]) -> Tensor:
    """(tokens, width), on the models' device, with gradients if they are on."""
    columns = []
    for direction, lm in models.items():
        device, parts = lm.initial_state.device, []
        for group in _groups(sentences, lm):
            reading = Reading.of(group, lm, direction)
            packing = Packing(reading.lengths)
            ids = torch.as_tensor(reading.ids[packing.pack[0]], device=device)
            wanted = torch.as_tensor(packing.unpack[0, reading.token_positions], device=device)
            hiddens, _ = lm(ids, packing.sizes, lm.start(len(group)))
            parts.append(lm.project(hiddens.index_select(0, wanted)))
        columns.append(torch.cat(parts))
    return torch.cat(columns, dim=1)


class FlairEngine:
    """The same vectors on a CPU, without gradients, from weights that are packed once."""

    def __init__(self, models: Mapping[str, CharLM], precision: str) -> None:
        self._models, self._precision = models, precision
        self._readers: dict[int, list[_Reader]] = {}
        self._lock = threading.Lock()
        weights = max(sum(p.numel() for p in lm.layers.parameters()) for lm in models.values())
        self._fills_cache = weights * _BYTES_PER_WEIGHT[precision] in _ONE_FITS_THE_CACHE

    def __call__(self, sentences: Sequence[Sentence]) -> Floats:
        widths = [lm.width for lm in self._models.values()]
        vectors = np.empty((sum(map(len, sentences)), sum(widths)), np.float32)
        columns = np.split(vectors, np.cumsum(widths[:-1], dtype=int), axis=1)
        in_turn = self._fills_cache and len(sentences) <= _FEW_SENTENCES
        readers = self._readers_with(thread_share(1 if in_turn else len(widths)))
        tasks = [partial(r.fill, sentences, out) for r, out in zip(readers, columns, strict=True)]
        for together in ([task] for task in tasks) if in_turn else [tasks]:
            side_by_side(together)
        return vectors

    def _readers_with(self, threads: int) -> list["_Reader"]:
        with self._lock:
            if threads not in self._readers:
                self._readers[threads] = [
                    _Reader(lm, direction, self._precision, threads)
                    for direction, lm in self._models.items()
                ]
            return self._readers[threads]


class _Reader:
    @torch.no_grad()
    def __init__(self, lm: CharLM, direction: str, precision: str, threads: int) -> None:
        self.lm, self._direction = lm, direction
        first, *upper = layers = cast(list[RecurrentLayer], list(lm.layers))
        self._table = functional.linear(
            lm.encoder.weight, first.weight_ih, input_bias(first)
        ).numpy()
        self._engines = [RecurrentEngine(layer, precision, threads) for layer in layers]
        self._links = [PackedLinear(x.weight_ih, input_bias(x), precision, threads) for x in upper]
        self._projection = lm.proj and PackedLinear(
            lm.proj.weight, lm.proj.bias, "float32", threads
        )

    def fill(self, sentences: Sequence[Sentence], out: Floats) -> None:
        done = 0
        for group in _groups(sentences, self.lm) if self._links else [sentences]:
            reading = Reading.of(group, self.lm, self._direction)
            rows = out[done : (done := done + len(reading.token_positions))]
            *lower_states, top_state = self.lm.initial_state.numpy()
            terms, ids = self._table, reading.ids
            for engine, link, state in zip(self._engines, self._links, lower_states, strict=False):
                terms = link(engine.run(terms, ids, reading.lengths, initial=state))
                ids = np.arange(len(ids))
            hiddens = self._engines[-1].run(
                terms,
                ids,
                reading.lengths,
                wanted=reading.token_positions,
                initial=top_state,
                out=None if self._projection else rows,
            )
            if self._projection:
                rows[:] = self._projection(hiddens)
