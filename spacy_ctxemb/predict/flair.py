"""Token vectors from character language models, by Flair's rule, and their engine for a CPU.

A model reads its delimiter, the tokens joined by spaces (reversed, for the backward model) and
one more space. A token's vector is the state after the space that follows it in that order.
"""

import math
import threading
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cells import GATES, Cell, make_steps
from .engine import RecurrentEngine
from .packing import Floats, Indices, Sentence, bounded_groups, starts_of
from .products import PackedLinear
from .threads import Combiner, side_by_side, thread_share
from .weights import Weights

DIRECTIONS = ("forward", "backward")
# A group of sentences may take up this much, where a state is kept for every character.
GROUP_BYTES = 2**27
# With few rows, a step takes as long as loading the weights. If the processor's cache can hold
# the weights of one direction but not of both, the directions take turns, each on all cores.
_FEW_SENTENCES = 4
_ONE_FITS_THE_CACHE = range(10 * 2**20, 24 * 2**20)
# Threads' calls share a batch if the weights have this many bytes, and no sentence has more than
# this many characters. So no caller waits for another's long text.
_WORTH_COMBINING, _SHORT_SENTENCE = 2**21, 1000
_BYTES_PER_WEIGHT = {"float32": 4, "float16": 2, "int8": 1}


@dataclass(frozen=True)
class CharLMShape:
    """All that is needed, besides the characters, to build a model for saved weights.

    lower, tokenized, with_whitespace: how an imported model was read, as in the `Flair` layer.
    """

    embedding_size: int
    hidden_size: int
    layers: int = 1
    cell: str = "lstm"
    rank: int | None = None
    projection_size: int | None = None
    has_decoder: bool = True
    unknown_id: int = 0
    delimiter: str = "\n"
    lower: bool = False
    tokenized: bool = True
    with_whitespace: bool = True

    @property
    def width(self) -> int:
        """The size of a token's vector."""
        return self.projection_size or self.hidden_size

    def weight_shapes(self, characters: int) -> dict[str, tuple[int, ...]]:
        """The shape of each weight of a `CharLM`, by its name."""
        size, gates = self.hidden_size, GATES[self.cell] * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {"initial_state": (self.layers, 2, 1, size)}
        shapes["encoder.weight"] = characters, self.embedding_size
        for depth in range(self.layers):
            shapes[f"layers.{depth}.weight_ih"] = gates, size if depth else self.embedding_size
            shapes[f"layers.{depth}.weight_hh"] = gates, self.rank or size
            shapes[f"layers.{depth}.bias_ih"] = shapes[f"layers.{depth}.bias_hh"] = (gates,)
            if self.rank:
                shapes[f"layers.{depth}.bottleneck"] = self.rank, size
        if self.projection_size:
            shapes |= {"proj.weight": (self.width, size), "proj.bias": (self.width,)}
        if self.has_decoder:
            shapes |= {"decoder.weight": (characters, self.width), "decoder.bias": (characters,)}
        return shapes

    def groups(self, sentences: Sequence[Sentence], most_bytes: int) -> list[Sequence[Sentence]]:
        """Cut sentences into runs whose states, kept for every character, fit into that memory."""
        characters = [sum(map(len, sentence)) + len(sentence) for sentence in sentences]
        budget = most_bytes // (4 * 6 * self.hidden_size)  # Four gates and two states in float32.
        return [sentences[group] for group in bounded_groups(characters, budget)]


def shapes_of(config: Mapping[str, Any]) -> dict[str, CharLMShape]:
    """The models of a checkpoint's config, by direction, forward first."""
    found = config["hyperparameters"]
    return {name: CharLMShape(**found[name]) for name in DIRECTIONS if name in found}


def code_points(text: str) -> NDArray[np.uint32]:
    """(characters,): the Unicode number of each character."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")


class CharacterIds:
    """Maps text to one id per code point. With `lower`, a capital gets its small letter's."""

    def __init__(self, characters: Sequence[str], unknown_id: int = 0, lower: bool = False) -> None:
        known = {ord(item): index for index, item in enumerate(characters) if len(item) == 1}
        for index, item in enumerate(characters if lower else ()):
            if len(capital := item.upper()) == 1 and capital.lower() == item:
                known[ord(capital)] = index
        # The last entry stands for every higher code point.
        self._ids = np.full(max(known, default=0) + 2, unknown_id, dtype=np.int32)
        self._ids[list(known)] = list(known.values())

    def __call__(self, text: str) -> NDArray[np.int32]:
        """(characters,): the id of each character, or the unknown id."""
        return self._ids.take(code_points(text), mode="clip")


@dataclass(frozen=True)
class ReadingRule:
    """Flair's rule, with its variants.

    tokenized: if false, words are not joined by spaces, and each brings its own space or none.
    with_whitespace: if false, a token's state is taken one character earlier.
    """

    tokenized: bool = True
    with_whitespace: bool = True

    def spell(
        self, sentences: Sequence[Sentence], direction: str, prefix: str = ""
    ) -> tuple[str, Indices, Indices]:
        """The sentences as a model of that direction reads them, end to end, each after `prefix`.

        Returns that text, the sentences' lengths in it, and for each token the character whose
        state is its vector.
        """
        words, counts = list(chain.from_iterable(sentences)), _lengths(sentences)
        if self.tokenized:
            texts, sizes = [" ".join(sentence) for sentence in sentences], _lengths(words)
            extents = sizes + 1
        else:
            texts, extents = ["".join(s).removesuffix(" ") for s in sentences], _lengths(words)
            sizes = _lengths([word.removesuffix(" ") for word in words])
        starts = starts_of(extents)
        starts -= np.repeat(starts[starts_of(counts)], counts)
        if direction == "forward":
            positions = starts + sizes
        else:
            positions = np.repeat(_lengths(texts), counts) - starts
            texts = [text[::-1] for text in texts]
        if not self.with_whitespace:
            positions -= 1
        texts = [f"{prefix}{text} " for text in texts]
        lengths = _lengths(texts)
        positions += np.repeat(starts_of(lengths), counts) + len(prefix)
        return "".join(texts), lengths, positions


def _lengths(items: Sequence[Sized]) -> Indices:
    return np.fromiter(map(len, items), np.int64, len(items))


class FlairEngine:
    """Computes `CharLMs.embed` on a CPU. config: that of the models' checkpoint."""

    def __init__(
        self, weights: Weights, config: dict[str, Any], precision: str, rule: ReadingRule
    ) -> None:
        self._shapes, self._readers = shapes_of(config), dict[int, list[_Reader]]()
        self._make_reader = partial(_Reader, weights, config, precision, rule)
        self._lock, self._combiner = threading.Lock(), Combiner()
        counts = [sum(map(math.prod, s.weight_shapes(0).values())) for s in self._shapes.values()]
        self._bytes = max(counts) * _BYTES_PER_WEIGHT[precision]

    def __call__(self, sentences: Sequence[Sentence]) -> Floats:
        """Returns (tokens, width)."""
        is_small = len(sentences) <= _FEW_SENTENCES and all(
            sum(map(len, sentence)) <= _SHORT_SENTENCE for sentence in sentences
        )
        if is_small and self._bytes >= _WORTH_COMBINING:
            return self._combiner(sentences, self._embed)
        return self._embed(sentences)

    def _embed(self, sentences: Sequence[Sentence]) -> Floats:
        widths = [shape.width for shape in self._shapes.values()]
        vectors = np.empty((sum(map(len, sentences)), sum(widths)), np.float32)
        in_turn = self._bytes in _ONE_FITS_THE_CACHE and len(sentences) <= _FEW_SENTENCES
        threads = thread_share(1 if in_turn else len(widths))
        with self._lock:
            if threads not in self._readers:
                self._readers[threads] = [self._make_reader(d, threads) for d in self._shapes]
        columns = zip(self._readers[threads], np.hsplit(vectors, widths[:-1]), strict=True)
        side_by_side([partial(reader.fill, sentences, out) for reader, out in columns], in_turn)
        return vectors


class _Reader:
    """One direction's packed model. Its first layer's input terms are a table by character."""

    def __init__(
        self,
        weights: Weights,
        config: dict[str, Any],
        precision: str,
        rule: ReadingRule,
        direction: str,
        threads: int,
    ) -> None:
        weights, shape = weights.under(f"{direction}_lm"), shapes_of(config)[direction]
        self._shape, self._spell = shape, partial(rule.spell, direction=direction)
        self._encode = CharacterIds(config["vocabulary"][direction], shape.unknown_id, shape.lower)
        characters, self._engines = weights["encoder.weight"], []
        # Every sentence begins with the delimiter, so it is read once, here. That also brings a
        # learned initial state into the range of -1 to 1, which int8 needs.
        inputs = characters[self._encode(shape.delimiter)]
        for depth, start in enumerate(weights["initial_state"]):
            cell = Cell.of(weights.under(f"layers.{depth}"), shape.cell)
            input_terms = PackedLinear(cell.input_weight, cell.input_bias, threads=1)
            if depth == 0:
                self._table = input_terms(characters)
            if len(inputs):
                steps, ids = make_steps(cell, "float32", 1), np.arange(len(inputs))[:, None]
                *start, hiddens = steps(input_terms(inputs), ids, *start)
                inputs = hiddens[:, 0]
            self._engines.append(
                RecurrentEngine(replace(cell, start=(*start,)), precision, threads)
            )
        self._projection = None
        if shape.projection_size:
            linear = weights["proj.weight"], weights["proj.bias"]
            self._projection = PackedLinear(*linear, threads=threads)

    def fill(self, sentences: Sequence[Sentence], out: Floats) -> None:
        """Write the tokens' vectors into `out`, (tokens, the model's width)."""
        top, is_deep = self._engines[-1], len(self._engines) > 1
        for group in self._shape.groups(sentences, GROUP_BYTES) if is_deep else [sentences]:
            text, lengths, wanted = self._spell(group)
            terms, ids = self._table, self._encode(text).astype(np.int64)
            for below, above in pairwise(self._engines):
                terms, ids = above.input_terms(below.run(terms, ids, lengths)), np.arange(len(ids))
            rows, out = out[: len(wanted)], out[len(wanted) :]
            if self._projection:
                rows[:] = self._projection(top.run(terms, ids, lengths, wanted=wanted))
            else:
                top.run(terms, ids, lengths, wanted=wanted, out=rows)
