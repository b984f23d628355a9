"""A bidirectional LSTM over sentences, with the dropouts of Flair's sequence tagger."""

from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...predict.engine import RecurrentEngine
from ...predict.kernels import PackedLinear
from ...predict.packing import Floats, Indices, Packing, bounded_groups, reversal
from ...predict.threads import side_by_side, thread_share
from ..matmul import Linear
from ..recurrent import RecurrentLayer

_GROUP_TOKENS = 4096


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
            masks = functional.dropout(
                vectors.new_ones(len(lengths), vectors.shape[1]), self.locked
            )
            sentence = np.repeat(np.arange(len(lengths)), lengths)
            vectors = vectors * masks.index_select(
                0, torch.as_tensor(sentence, device=masks.device)
            )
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


class BiLSTMEngine:
    """Computes what a `BiLSTM` does, on a CPU and without gradients, from weights packed once.

    precision: "float32", or "int8", which is faster and rounds the weights and the states.
    """

    @torch.no_grad()
    def __init__(self, module: BiLSTM, precision: str = "float32") -> None:
        threads = thread_share(2)
        self._width = 2 * module.hidden_size
        self._reprojection = None
        folded = module.reprojection
        if folded is not None and not _folding_pays(folded, gates=8 * module.hidden_size):
            self._reprojection = PackedLinear(folded.weight, folded.bias, precision, threads)
            folded = None
        self._layers: list[list[tuple[PackedLinear, RecurrentEngine]]] = []
        for pair in zip(module.forwards, module.backwards, strict=True):
            self._layers.append([])
            for layer in cast(tuple[RecurrentLayer, ...], pair):
                weight, bias = layer.weight_ih.data, layer.input_bias()
                if folded is not None:
                    weight, bias = weight @ folded.weight, weight @ folded.bias + bias
                linear = PackedLinear(weight, bias, precision, threads)
                self._layers[-1].append((linear, RecurrentEngine(layer, precision, threads)))
            folded = None

    def __call__(self, vectors: Floats, lengths: Indices) -> Floats:
        """(tokens, input_size), sentences end to end, to (tokens, 2 x hidden_size)."""
        outputs, done = np.empty((len(vectors), self._width), np.float32), 0
        for group in bounded_groups(lengths.tolist(), _GROUP_TOKENS):
            rows = slice(done, done := done + int(lengths[group].sum()))
            self._read(self._reproject(vectors[rows]), None, lengths[group], outputs[rows])
        return outputs

    def input_terms(self, vectors: Floats) -> Floats:
        """(words, input_size) to (2, words, gates): what each direction's first layer adds.

        The terms of a word do not depend on its sentence, so a caller can keep them in a table.
        """
        vectors = self._reproject(vectors)
        return np.stack([linear(vectors) for linear, _ in self._layers[0]])

    def read_terms(self, terms: Floats, ids: Indices, lengths: Indices) -> Floats:
        """The same result as a call, from a table of `input_terms`, which is not copied.

        ids: (tokens,), the row of the table for each token.
        """
        outputs = np.empty((len(ids), self._width), np.float32)
        self._read(terms, ids, lengths, outputs)
        return outputs

    def _reproject(self, vectors: Floats) -> Floats:
        if self._reprojection is None:
            return vectors
        halves = np.array_split(vectors, 2 if len(vectors) > 256 else 1)
        return np.concatenate(side_by_side([partial(self._reprojection, half) for half in halves]))

    def _read(self, inputs: Floats, ids: Indices | None, lengths: Indices, out: Floats) -> None:
        """With `ids`, the inputs are a table of terms. Without, they are the tokens' vectors."""
        orders = np.arange(len(out)), reversal(lengths)

        def read(depth: int, side: int, below: Floats) -> None:
            (linear, engine), order = self._layers[depth][side], orders[side]
            if ids is None or depth:
                terms, entries = linear(below), order
            else:
                terms, entries = below[side], ids[order]
            engine.run(terms, entries, lengths, wanted=order, out=np.hsplit(out, 2)[side])

        for depth in range(len(self._layers)):
            below = out.copy() if depth else inputs
            side_by_side([partial(read, depth, side, below) for side in (0, 1)])


def _folding_pays(reprojection: nn.Linear, gates: int) -> bool:
    """Whether one product with the folded matrix is less arithmetic than the two apart."""
    inputs, outputs = reprojection.in_features, reprojection.out_features
    return inputs * gates <= outputs * (inputs + gates)
