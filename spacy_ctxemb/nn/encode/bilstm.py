"""Bidirectional LSTMs over sentences, with the dropouts of Flair's sequence tagger."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...predict.packing import Indices, Packing
from ..matmul import Linear
from ..recurrent import RecurrentLayer


@dataclass(frozen=True)
class Dropouts:
    """The rates of Flair's three kinds of dropout.

    plain: drops single values.
    word: drops whole tokens.
    locked: drops the same columns all along a sentence.
    """

    plain: float = 0.0
    word: float = 0.0
    locked: float = 0.0

    def apply(self, vectors: Tensor, lengths: Indices, *, words: bool) -> Tensor:
        """Drop from `vectors`, (tokens, width). Whole tokens are dropped only with `words`."""
        if self.plain:
            vectors = functional.dropout(vectors, self.plain)
        if self.word and words:
            # As in Flair, the tokens that stay are not scaled up.
            vectors = vectors * vectors.new_empty(len(vectors), 1).bernoulli_(1 - self.word)
        if self.locked:
            ones = vectors.new_ones(len(lengths), vectors.shape[1])
            sentences = torch.as_tensor(np.arange(len(lengths)).repeat(lengths), device=ones.device)
            vectors = vectors * functional.dropout(ones, self.locked).index_select(0, sentences)
        return vectors


class BiLSTM(nn.Module):
    """Reads each sentence in both directions, through `depth` layers.

    reproject: the width of a linear map before the first layer, or None for no such map.
    cell: "lstm" or "gru".
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        depth: int,
        reproject: int | None,
        cell: str = "lstm",
    ) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.reprojection = Linear(input_size, reproject) if reproject else None
        sizes = [reproject or input_size] + [2 * hidden_size] * (depth - 1)
        self.forwards = nn.ModuleList(RecurrentLayer(size, hidden_size, cell) for size in sizes)
        self.backwards = nn.ModuleList(RecurrentLayer(size, hidden_size, cell) for size in sizes)

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon may update."""
        return [weight for weight in self.parameters() if weight.dim() == 2]

    def forward(self, vectors: Tensor, lengths: Indices, dropouts: Dropouts) -> Tensor:
        """(tokens, input_size), sentences end to end, to (tokens, 2 x hidden_size).

        The forward direction has the first half of the columns.
        """
        packing = Packing(lengths)
        pack, unpack = torch.as_tensor(
            np.stack([packing.pack, packing.unpack]), device=vectors.device
        )
        start = vectors.new_zeros(2, len(lengths), self.hidden_size)
        vectors = dropouts.apply(vectors, lengths, words=True)
        if self.reprojection is not None:
            vectors = self.reprojection(vectors)
        for pair in zip(self.forwards, self.backwards, strict=True):
            halves = []
            for side, layer in enumerate(pair):
                hiddens, _ = layer(vectors.index_select(0, pack[side]), None, packing.sizes, start)
                halves.append(hiddens.index_select(0, unpack[side]))
            vectors = dropouts.apply(torch.cat(halves, dim=1), lengths, words=False)
        return vectors


class WordBiLSTM(nn.Module):
    """A hidden layer that reads each distinct word once, under a `BiLSTM`."""

    def __init__(
        self, input_size: int, mlp_size: int, reproject: int, hidden_size: int, depth: int
    ) -> None:
        super().__init__()
        self.mlp = Linear(input_size, mlp_size)
        self.bilstm = BiLSTM(mlp_size, hidden_size, depth, reproject)

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon may update. The hidden layer's would double the time of a step."""
        return self.bilstm.hidden_matrices()

    def forward(
        self, words: Tensor, which: Indices, lengths: Indices, dropouts: Dropouts
    ) -> Tensor:
        """Encode sentences that lie end to end, as (tokens, 2 x hidden_size).

        words: (distinct words, input_size). which: (tokens,), the row of each token.
        """
        hidden = self.mlp(functional.dropout(words, dropouts.plain)).relu()
        tokens = hidden.index_select(0, torch.as_tensor(which, device=hidden.device))
        return self.bilstm.forward(tokens, lengths, dropouts)
