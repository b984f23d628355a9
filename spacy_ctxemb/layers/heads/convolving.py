"""Running a text classifier's convolutions over a batch, one piece of its words at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from spacy.attrs import DEP, HEAD
from spacy.tokens import Doc
from torch import Tensor

from ...errors import CtxembError, check_choice, check_sizes
from ...nn.convolution import ACTIVATIONS, PADDING, Windows, ancestor_windows, sliding_windows
from ...nn.heads.text_cnn import TextCNN
from ...predict.packing import Indices
from ...text.sentences import token_attribute
from .pooling import Pool, Pooling
from .word_reader import WordReader


@dataclass(frozen=True)
class Filters:
    """The settings of the convolutions, as `TextCNN` takes them. counts: for each width."""

    widths: list[int]
    counts: list[int]
    activation: str
    stride: int
    depth: int
    padding: str
    tree: bool
    pooling: Pooling

    def __post_init__(self) -> None:
        if not self.widths or len(self.widths) != len(self.counts):
            raise CtxembError(
                f"TextCNN needs a number of filters for each width: {self.widths}, {self.counts}."
            )
        check_sizes(
            widths=min(self.widths), filters=min(self.counts), stride=self.stride, depth=self.depth
        )
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("padding", self.padding, ("wide", "narrow"))
        if self.tree and self.stride > 1:
            raise CtxembError("Convolution over the tree has a window for each word, so no stride.")

    def spec(self) -> dict[str, Any]:
        """The arguments of the torch module `TextCNN`, besides `inputs` and `labels`."""
        return {
            "slots": self.pooling.slots,
            "widths": self.widths,
            "filters": self.counts,
            "depth": self.depth,
            "activation": self.activation,
        }


@dataclass(frozen=True)
class FeatureMap:
    """The values of one width's filters, as (windows, filters), and each layer's windows."""

    values: Tensor
    layers: list[Windows]


class Convolver:
    """Convolves and pools the words of a batch. Each piece is passed to `add` in turn."""

    def __init__(self, module: TextCNN, filters: Filters, words: WordReader) -> None:
        self._module = module
        heads = _heads(words.docs, words.rows) if filters.tree else None
        # For each width: the windows of each layer, and the word at each top window's centre.
        self._stacks: list[tuple[list[Windows], Indices]] = []
        self._pools: list[Pool] = []
        for width in module.widths:
            layers: list[Windows] = []
            counts, centres = words.lengths, np.arange(len(words.rows))
            for _ in range(module.depth):
                layers.append(
                    sliding_windows(counts, width, filters.padding, filters.stride)
                    if heads is None
                    else ancestor_windows(counts, heads, width)
                )
                counts, centres = layers[-1].counts, centres[layers[-1].centres]
            self._stacks.append((layers, centres))
            self._pools.append(Pool(filters.pooling, words.docs, counts, words.rows[centres]))

    def words_around(self, piece: range) -> range:
        """The words of a piece, with those that the windows centred in it read besides."""
        needs = [piece, *(_within(*stack, piece)[1] for stack in self._stacks)]
        needs = [need for need in needs if need] or [piece]
        return range(min(need.start for need in needs), max(need.stop for need in needs))

    def add(self, piece: range, vectors: Tensor, first: int) -> list[FeatureMap]:
        """Pool the windows that are centred in a piece, and return their values before pooling.

        vectors: (words, width) for `words_around(piece)`, whose first word is number `first`.
        """
        maps = []
        for number, (stack, pool) in enumerate(zip(self._stacks, self._pools, strict=True)):
            layers, read = _within(*stack, piece)
            own = vectors[read.start - first : read.stop - first] if read else vectors[:0]
            maps.append(FeatureMap(self._module(own, number, layers), layers))
            pool.add(maps[-1].values, int(stack[1].searchsorted(piece.start)))
        return maps

    def pooled(self) -> Tensor:
        """The features of the Docs, as (Docs, slots x all filters), once every piece is added."""
        return torch.cat([pool.result() for pool in self._pools], dim=1)


def _within(layers: list[Windows], centres: Indices, piece: range) -> tuple[list[Windows], range]:
    """The part of a stack that a piece needs, and the words that its lowest layer reads.

    In the returned windows, the rows count from the first row that each layer reads.
    """
    wanted = range(*centres.searchsorted([piece.start, piece.stop]))
    parts: list[Windows] = []
    for windows in reversed(layers):
        rows = windows.rows[wanted.start : wanted.stop]
        is_real = rows != PADDING
        wanted = range(rows[is_real].min(), rows.max() + 1) if len(rows) else range(0)
        parts.insert(0, replace(windows, rows=np.where(is_real, rows - wanted.start, PADDING)))
    return parts, wanted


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
