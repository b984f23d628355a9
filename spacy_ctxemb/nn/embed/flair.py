"""Token vectors from character language models, by Flair's rule.

A model reads its delimiter, the tokens joined by spaces (reversed, for the backward model) and
one more space. A token's vector is the state after the space that follows it in that order.
"""

import threading
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ...predict.combining import Combiner
from ...predict.engine import RecurrentEngine
from ...predict.kernels import PackedLinear
from ...predict.packing import (
    Floats,
    Indices,
    Packing,
    Sentence,
    bounded_groups,
    group_bytes,
    starts_of,
)
from ...predict.threads import side_by_side, thread_share
from ..recurrent import RecurrentLayer
from .char_lm import CharLM

# A group of sentences may take up this much, where a state is kept for every character.
_GROUP_BYTES = 2**27
# With few rows, a step takes as long as loading the weights. If the processor's cache can hold
# the weights of one direction but not of both, the directions take turns, each on all cores.
_FEW_SENTENCES = 4
_ONE_FITS_THE_CACHE = range(10 * 2**20, 24 * 2**20)
# Threads' calls share a batch if the weights have this many bytes, and no sentence has more than
# this many characters. So no caller waits for another's long text.
_WORTH_COMBINING, _SHORT_SENTENCE = 2**21, 1000
_BYTES_PER_WEIGHT = {"float32": 4, "float16": 2, "int8": 1}


@dataclass(frozen=True)
class ReadingRule:
    """The variants of Flair's rule.

    tokenized: if false, words are not joined by spaces, and each brings its own space or none.
    with_whitespace: if false, a token's state is taken one character earlier.
    """

    tokenized: bool = True
    with_whitespace: bool = True


@dataclass(frozen=True)
class Reading:
    """Sentences as one model reads them, laid end to end.

    ids: (characters,), in the order of reading.
    lengths: (sentences,), in characters.
    token_positions: (tokens,), the character whose state is each token's vector.
    """

    ids: Indices
    lengths: Indices
    token_positions: Indices

    @classmethod
    def of(
        cls, sentences: Sequence[Sentence], lm: CharLM, direction: str, rule: ReadingRule
    ) -> "Reading":
        """Spell out the sentences for a model of that direction, without its delimiter."""
        words, counts = list(chain.from_iterable(sentences)), _lengths(sentences)
        if rule.tokenized:
            texts, sizes = [" ".join(sentence) for sentence in sentences], _lengths(words)
            extents = sizes + 1
        else:
            texts, extents = ["".join(s).removesuffix(" ") for s in sentences], _lengths(words)
            sizes = _lengths([word.removesuffix(" ") for word in words])
        starts, lengths = starts_of(extents), _lengths(texts)
        starts -= np.repeat(starts[starts_of(counts)], counts)
        if direction == "forward":
            positions = starts + sizes
        else:
            positions, texts = np.repeat(lengths, counts) - starts, [text[::-1] for text in texts]
        positions += np.repeat(starts_of(lengths + 1), counts) - (not rule.with_whitespace)
        return cls(lm.encode(" ".join([*texts, ""])).astype(np.int64), lengths + 1, positions)

    def after(self, prefix: NDArray[np.int32]) -> "Reading":
        """The same reading, with the ids of `prefix` before each sentence."""
        firsts = starts_of(self.lengths)
        ids = np.insert(self.ids, np.repeat(firsts, len(prefix)), np.tile(prefix, len(firsts)))
        shifts = len(prefix) * firsts.searchsorted(self.token_positions, side="right")
        return Reading(ids, self.lengths + len(prefix), self.token_positions + shifts)


def _lengths(items: Sequence[Sized]) -> Indices:
    return np.fromiter(map(len, items), np.int64, len(items))


def _groups(sentences: Sequence[Sentence], lm: CharLM) -> list[Sequence[Sentence]]:
    characters = [sum(map(len, sentence)) + len(sentence) for sentence in sentences]
    bytes_per_character = 4 * 6 * lm.shape.hidden_size  # Four gates and two states in float32.
    budget = group_bytes(_GROUP_BYTES, lm.initial_state) // bytes_per_character
    return [sentences[group] for group in bounded_groups(characters, budget)]


class CharLMs(nn.Module):
    """The character language models of one embedder, by direction.

    This is no `ModuleDict`, which cannot have the key "forward".
    """

    def __init__(self, by_direction: Mapping[str, CharLM]) -> None:
        super().__init__()
        self.by_direction = dict(by_direction)
        self.width = sum(lm.width for lm in by_direction.values())
        for direction, lm in by_direction.items():
            self.add_module(f"{direction}_lm", lm)

    def embed(self, sentences: Sequence[Sentence], rule: ReadingRule) -> Tensor:
        """Returns (tokens, width), on the models' device, with gradients if they are on."""
        columns = []
        for direction, lm in self.by_direction.items():
            device, parts = lm.initial_state.device, []
            for group in _groups(sentences, lm):
                reading = Reading.of(group, lm, direction, rule)
                reading = reading.after(lm.encode(lm.shape.delimiter))
                packing = Packing(reading.lengths)
                ids = torch.as_tensor(reading.ids[packing.pack[0]], device=device)
                wanted = torch.as_tensor(packing.unpack[0, reading.token_positions], device=device)
                hiddens, _ = lm(ids, packing.sizes, lm.start(len(group)))
                parts.append(lm.project(hiddens.index_select(0, wanted)))
            columns.append(torch.cat(parts))
        return torch.cat(columns, dim=1)

    def engine(self, precision: str, rule: ReadingRule) -> "FlairEngine":
        """Prepare the models for prediction on a CPU."""
        return FlairEngine(self.by_direction, precision, rule)


class FlairEngine:
    """Computes `CharLMs.embed` on a CPU and without gradients, from weights packed once."""

    def __init__(self, models: Mapping[str, CharLM], precision: str, rule: ReadingRule) -> None:
        self._models, self._precision, self._rule = models, precision, rule
        self._readers: dict[int, list[_Reader]] = {}
        self._lock, self._combiner = threading.Lock(), Combiner()
        weights = max(sum(p.numel() for p in lm.layers.parameters()) for lm in models.values())
        self._bytes = weights * _BYTES_PER_WEIGHT[precision]

    def __call__(self, sentences: Sequence[Sentence]) -> Floats:
        """Returns (tokens, width)."""
        is_small = len(sentences) <= _FEW_SENTENCES and all(
            sum(map(len, sentence)) <= _SHORT_SENTENCE for sentence in sentences
        )
        if is_small and self._bytes >= _WORTH_COMBINING:
            return self._combiner(sentences, self._embed)
        return self._embed(sentences)

    def _embed(self, sentences: Sequence[Sentence]) -> Floats:
        widths = [lm.width for lm in self._models.values()]
        vectors = np.empty((sum(map(len, sentences)), sum(widths)), np.float32)
        columns = np.split(vectors, np.cumsum(widths[:-1], dtype=int), axis=1)
        in_turn = self._bytes in _ONE_FITS_THE_CACHE and len(sentences) <= _FEW_SENTENCES
        readers = self._readers_with(thread_share(1 if in_turn else len(widths)))
        tasks = [partial(r.fill, sentences, out) for r, out in zip(readers, columns, strict=True)]
        for together in ([task] for task in tasks) if in_turn else [tasks]:
            side_by_side(together)
        return vectors

    def _readers_with(self, threads: int) -> list["_Reader"]:
        with self._lock:
            if threads not in self._readers:
                self._readers[threads] = [
                    _Reader(lm, direction, self._rule, self._precision, threads)
                    for direction, lm in self._models.items()
                ]
            return self._readers[threads]


class _Reader:
    """One direction's packed model. Its first layer's input terms are a table by character."""

    @torch.no_grad()
    def __init__(
        self, lm: CharLM, direction: str, rule: ReadingRule, precision: str, threads: int
    ) -> None:
        self.lm, self._direction, self._rule = lm, direction, rule
        first, *upper = layers = cast(list[RecurrentLayer], list(lm.layers))
        table = functional.linear(lm.encoder.weight, first.weight_ih, first.input_bias())
        self._table = table.numpy()
        self._engines = [RecurrentEngine(layer, precision, threads) for layer in layers]
        self._links = [PackedLinear(x.weight_ih, x.input_bias(), precision, threads) for x in upper]
        self._projection = lm.proj and PackedLinear(
            lm.proj.weight, lm.proj.bias, "float32", threads
        )
        # Every sentence begins with the delimiter, so it is read once, here. That also brings a
        # learned initial state into the range of -1 to 1, which int8 needs.
        state = lm.initial_state
        if delimiter := lm.encode(lm.shape.delimiter).tolist():
            _, state = lm(torch.tensor(delimiter), [1] * len(delimiter), state)
        self._start = state.numpy()

    def fill(self, sentences: Sequence[Sentence], out: Floats) -> None:
        """Write the tokens' vectors into `out`, (tokens, the model's width)."""
        done = 0
        for group in _groups(sentences, self.lm) if self._links else [sentences]:
            reading = Reading.of(group, self.lm, self._direction, self._rule)
            rows = out[done : (done := done + len(reading.token_positions))]
            *lower_states, top_state = self._start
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
