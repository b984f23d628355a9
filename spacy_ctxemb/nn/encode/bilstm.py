"""A bidirectional LSTM over sentences, with the dropouts of Flair's sequence tagger."""

from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...runtime.engine import RecurrentEngine
from ...runtime.kernels import PackedLinear
from ...runtime.matmul import Linear
from ...runtime.packing import Floats, Indices, Packing, bounded_groups, reversal
from ...runtime.threads import side_by_side, thread_share
from ..recurrent import RecurrentLayer

_GROUP_TOKENS = 4096


@dataclass(frozen=True)
class Dropouts:
    """plain: single values. word: whole tokens. locked: the same columns all along a sentence."""

    plain: float = 0.0
    word: float = 0.0
    locked: float = 0.0

    def apply(self, vectors: Tensor, lengths: Indices, *, words: bool) -> Tensor:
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

    def forward(self, vectors: Tensor, lengths: Indices, dropouts: Dropouts) -> Tensor:
        """vectors: (tokens, D), sentences end to end. Returns (tokens, 2H), forward first."""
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
    """`BiLSTM` on a CPU, without gradients, from weights that are packed once."""

    @torch.no_grad()
    def __init__(self, module: BiLSTM) -> None:
        threads = thread_share(2)
        self._width = 2 * module.hidden_size
        self._reprojection = None
        folded = module.reprojection
        if folded is not None and not _folding_pays(folded, gates=8 * module.hidden_size):
            self._reprojection = PackedLinear(folded.weight, folded.bias, "float32", threads)
            folded = None
        self._layers: list[list[tuple[PackedLinear, RecurrentEngine]]] = []
        for pair in zip(module.forwards, module.backwards, strict=True):
            self._layers.append([])
            for layer in cast(tuple[RecurrentLayer, ...], pair):
                weight, bias = layer.weight_ih.data, layer.input_bias()
                if folded is not None:
                    weight, bias = weight @ folded.weight, weight @ folded.bias + bias
                linear = PackedLinear(weight, bias, "float32", threads)
                self._layers[-1].append((linear, RecurrentEngine(layer, "float32", threads)))
            folded = None

    def __call__(self, vectors: Floats, lengths: Indices) -> Floats:
        outputs, done = np.empty((len(vectors), self._width), np.float32), 0
        for group in bounded_groups(lengths.tolist(), _GROUP_TOKENS):
            rows = slice(done, done := done + int(lengths[group].sum()))
            self._fill(vectors[rows], lengths[group], outputs[rows])
        return outputs

    def _fill(self, vectors: Floats, lengths: Indices, out: Floats) -> None:
        if self._reprojection is not None:
            halves = np.array_split(vectors, 2 if len(vectors) > 256 else 1)
            vectors = np.concatenate(side_by_side([partial(self._reprojection, h) for h in halves]))
        orders = np.arange(len(vectors)), reversal(lengths)

        def read(depth: int, side: int, inputs: Floats) -> None:
            (linear, engine), order = self._layers[depth][side], orders[side]
            engine.run(linear(inputs), order, lengths, wanted=order, out=np.hsplit(out, 2)[side])

        for depth in range(len(self._layers)):
            inputs = out.copy() if depth else vectors
            side_by_side([partial(read, depth, side, inputs) for side in (0, 1)])


def _folding_pays(reprojection: nn.Linear, gates: int) -> bool:
    """Whether one product with the folded matrix is less arithmetic than the two apart."""
    inputs, outputs = reprojection.in_features, reprojection.out_features
    return inputs * gates <= outputs * (inputs + gates)
