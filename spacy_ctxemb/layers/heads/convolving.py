"""Running a text classifier's convolutions over a batch, one piece of its words at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from spacy.attrs import DEP, HEAD
from spacy.tokens import Doc

from ...errors import CtxembError, check_choice, check_sizes
from ...predict.convolution import ACTIVATIONS, PADDING, Windows, ancestor_windows, sliding_windows
from ...predict.packing import Indices
from ...text.sentences import token_attribute
from ..bridge import concatenate
from .pooling import Pool, Pooling
from .word_reader import WordReader


@dataclass(frozen=True)
class Filters:
    """Where a classifier's filters are applied, and how they are pooled. See `build_text_cnn`."""

    stride: int
    padding: str
    tree: bool
    pooling: Pooling

    def __post_init__(self) -> None:
        check_sizes(stride=self.stride)
        check_choice("padding", self.padding, ("wide", "narrow"))
        if self.tree and self.stride > 1:
            raise CtxembError("Convolution over the tree has a window for each word, so no stride.")

    def shape(
        self, widths: list[int], filters: int | list[int], depth: int, activation: str
    ) -> dict[str, Any]:
        """The arguments of the network `TextCNN`, besides `inputs` and `labels`."""
        counts = [filters] * len(widths) if isinstance(filters, int) else list(filters)
        if not widths or len(widths) != len(counts):
            raise CtxembError(
                f"TextCNN needs a number of filters for each width: {widths}, {counts}."
            )
        check_sizes(widths=min(widths), filters=min(counts), depth=depth)
        check_choice("activation", activation, ACTIVATIONS)
        sizes = {"slots": self.pooling.slots, "widths": list(widths), "filters": counts}
        return sizes | {"depth": depth, "activation": activation}


class Stack:
    """The windows of one width over a batch.

    layers: those of each convolution, from the lowest up. centres: the word of each top window.
    heads: for windows over the tree, as `ancestor_windows` takes them.
    """

    def __init__(
        self, width: int, depth: int, filters: Filters, words: WordReader, heads: Indices | None
    ) -> None:
        self.layers: list[Windows] = []
        counts, self.centres = words.lengths, np.arange(len(words.rows))
        for _ in range(depth):
            if heads is None:
                windows = sliding_windows(counts, width, filters.padding, filters.stride)
            else:
                windows = ancestor_windows(counts, heads, width)
            self.layers.append(windows)
            counts, self.centres = windows.counts, self.centres[windows.centres]
        self.pool = Pool(filters.pooling, words.docs, counts, words.rows[self.centres])
        self._all_words = range(len(words.rows))

    def within(self, piece: range) -> tuple[list[Windows], range]:
        """The part of each layer that a piece needs, and the words that the lowest one reads.

        In the returned windows, the rows count from the first row that each layer reads.
        """
        if piece == self._all_words:
            return self.layers, piece
        wanted = range(*self.centres.searchsorted([piece.start, piece.stop]))
        parts: list[Windows] = []
        for windows in reversed(self.layers):
            rows = windows.rows[wanted.start : wanted.stop]
            is_real = rows != PADDING
            wanted = range(rows[is_real].min(), rows.max() + 1) if len(rows) else range(0)
            parts.insert(0, replace(windows, rows=np.where(is_real, rows - wanted.start, PADDING)))
        return parts, wanted


class Convolver:
    """Convolves and pools the words of a batch. Each piece is passed to `add` in turn.

    cnn: a `TextCNN`, of torch or of the CPU.
    """

    def __init__(self, cnn: Any, filters: Filters, words: WordReader) -> None:
        self._cnn = cnn
        heads = _heads(words.docs, words.rows) if filters.tree else None
        self.stacks = [Stack(width, cnn.depth, filters, words, heads) for width in cnn.widths]

    def words_around(self, piece: range) -> range:
        """The words of a piece, with those that the windows centred in it read besides."""
        needs = [piece, *(stack.within(piece)[1] for stack in self.stacks)]
        needs = [need for need in needs if need] or [piece]
        return range(min(need.start for need in needs), max(need.stop for need in needs))

    def add(self, piece: range, vectors: Any, first: int) -> list[Any]:
        """Pool the windows that are centred in a piece. Returns each stack's (windows, filters).

        vectors: (words, width) for `words_around(piece)`, whose first word is number `first`.
        """
        convolutions, found = iter(self._cnn.convolutions), []
        for stack in self.stacks:
            layers, read = stack.within(piece)
            values = vectors[read.start - first : read.stop - first] if read else vectors[:0]
            for windows in layers:
                values = self._cnn.activation(next(convolutions)(values, windows))
            stack.pool.add(values, int(stack.centres.searchsorted(piece.start)))
            found.append(values)
        return found

    def pooled(self) -> Any:
        """The features of the Docs, as (Docs, slots x all filters), once every piece is added."""
        return concatenate([stack.pool.result() for stack in self.stacks], axis=1)


def _heads(docs: Sequence[Doc], rows: Indices) -> Indices:
    """The number of each word's head among the words, or `PADDING` for a root."""
    if not token_attribute(docs, DEP)[rows].all():
        raise CtxembError(
            "Convolution over the tree needs a parse, and a Doc has none. Put a parser before the "
            "classifier and, for training, in [training] annotating_components; or give the "
            "reader parsed .spacy files and gold_parse = true."
        )
    offsets = token_attribute(docs, HEAD).astype(np.int64)
    numbers = np.full(len(offsets), PADDING)
    numbers[rows] = np.arange(len(rows))
    return np.where(offsets[rows] == 0, PADDING, numbers[rows + offsets[rows]])
