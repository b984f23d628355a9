"""ELMo's bidirectional word-level language model (Peters et al. 2018)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.cells import Clips
from ...predict.engine import RecurrentEngine
from ...predict.gpu_memory import batch_scale
from ...predict.packing import (
    Floats,
    Indices,
    Packing,
    Sentence,
    bounded_groups,
    reversal,
    starts_of,
)
from ...predict.products import PackedLinear
from ...predict.threads import side_by_side, thread_share
from ..recurrent import ProjectedLSTM
from .elmo_cnn import ElmoCNN

START, END = "<S>", "</S>"
# The input terms of one group of sentences may take up this much, in each direction.
_GROUP_BYTES = 2**26
# The words in one call of the CNN. For fewer, a second thread would only wait for the weights.
_LEAST_WORDS, _MOST_WORDS = 64, 1024


@dataclass(frozen=True)
class BiLMShape:
    """All that is needed to build a `BiLM` for saved weights.

    filters: the window and the number of filters of each convolution over a word's bytes.
    hidden_size: the size of an LSTM's cell state.
    width: the size of a token's vector, and of each direction's output.
    residual: whether each layer above the first adds its input to its output.
    """

    char_width: int
    filters: list[list[int]]
    highway_layers: int
    hidden_size: int
    width: int
    layers: int = 2
    activation: str = "relu"
    max_characters: int = 50
    cell_clip: float | None = 3.0
    proj_clip: float | None = 3.0
    residual: bool = True
    projects_tokens: bool = True
    projects_states: bool = True


@dataclass(frozen=True)
class Framed:
    """Sentences between their start and end tokens, laid end to end.

    words: the distinct words.
    ids: (positions,), which of them is at each position.
    lengths: (sequences,), with the two added tokens.
    inner: (tokens,), the positions of the sentences' own tokens.
    """

    words: list[str]
    ids: Indices
    lengths: Indices
    inner: Indices

    @classmethod
    def of(cls, sentences: Sequence[Sentence]) -> "Framed":
        """Put each sentence between `START` and `END`, and number the words."""
        numbers: dict[str, int] = {}
        ids = [numbers.setdefault(w, len(numbers)) for s in sentences for w in (START, *s, END)]
        lengths = np.fromiter(map(len, sentences), np.int64) + 2
        firsts = starts_of(lengths)
        inner = np.delete(np.arange(len(ids)), [*firsts, *(firsts + lengths - 1)])
        return cls(list(numbers), np.array(ids, dtype=np.int64), lengths, inner)


class BiLM(nn.Module):
    """A character CNN under a forward and a backward stack of LSTMs.

    A token's vector holds every layer in turn. It has the CNN's output twice, and then the forward
    and the backward state of each LSTM layer.
    """

    def __init__(self, shape: BiLMShape) -> None:
        super().__init__()
        self.shape, self.width = shape, 2 * shape.width * (shape.layers + 1)
        self.cnn = ElmoCNN(
            shape.char_width,
            shape.filters,
            shape.activation,
            shape.highway_layers,
            shape.max_characters,
            shape.width if shape.projects_tokens else None,
        )
        clips = Clips(shape.cell_clip, shape.proj_clip)
        self.forwards, self.backwards = (
            nn.ModuleList(
                ProjectedLSTM(shape.width, shape.hidden_size, clips, shape.projects_states)
                for _ in range(shape.layers)
            )
            for _ in range(2)
        )

    def stack(self, side: int) -> list[ProjectedLSTM]:
        """The layers of one direction: 0 is forward, 1 is backward."""
        return cast(list[ProjectedLSTM], list(self.backwards if side else self.forwards))

    def read(
        self,
        side: int,
        inputs: Tensor,
        sizes: Sequence[int],
        drop: Callable[[Tensor], Tensor] = lambda vectors: vectors,
    ) -> list[Tensor]:
        """Run one direction over token vectors, (positions, shape.width), in packed order.

        Returns each layer's output, in the same shape.
        """
        outputs: list[Tensor] = []
        for layer in self.stack(side):
            hiddens, _ = layer(drop(inputs), sizes)
            inputs = hiddens + inputs if outputs and self.shape.residual else hiddens
            outputs.append(inputs)
        return outputs

    def embed(self, sentences: Sequence[Sentence]) -> Tensor:
        """Returns (tokens, width), on the model's device, with gradients if they are on."""
        parts = []
        for group in self.groups(sentences):
            framed = Framed.of(sentences[group])
            packing, table = Packing(framed.lengths), self.cnn(framed.words)
            index = partial(torch.as_tensor, device=table.device)
            sides = []
            for side in (0, 1):
                inputs = table.index_select(0, index(framed.ids[packing.pack[side]]))
                layers = torch.stack([inputs, *self.read(side, inputs, packing.sizes)], dim=1)
                sides.append(layers.index_select(0, index(packing.unpack[side, framed.inner])))
            parts.append(torch.cat(sides, dim=2).flatten(1))
        return torch.cat(parts)

    def engine(self, precision: str) -> "BiLMEngine":
        """Pack the weights for prediction on a CPU."""
        return BiLMEngine(self, precision)

    def groups(self, sentences: Sequence[Sentence]) -> list[slice]:
        """Cut sentences into runs that can each be read in bounded memory."""
        bytes_per_word = 4 * 4 * self.shape.hidden_size  # Four gates in float32.
        budget = _GROUP_BYTES * batch_scale(self.cnn.embedding.weight.device) // bytes_per_word
        return list(bounded_groups([len(sentence) + 2 for sentence in sentences], budget))

    @torch.no_grad()
    def warm_up(self, sentences: Sequence[Sentence]) -> None:
        """Read these sentences in turn, and make the state that they leave the initial state."""
        framed = Framed.of(sentences)
        table = self.cnn(framed.words)
        for side, ids in enumerate((framed.ids, framed.ids[reversal(framed.lengths)])):
            inputs = table[torch.as_tensor(ids, device=table.device)]
            sizes = [1] * len(ids)
            below = [inputs, *self.read(side, inputs, sizes)]
            for layer, layer_inputs in zip(self.stack(side), below, strict=False):
                hiddens, cells = layer(layer_inputs, sizes)
                layer.initial_hidden, layer.initial_cell = hiddens[-1:].clone(), cells[-1:].clone()


def build_bilm(**shape: Any) -> BiLM:
    """The model with these fields of `BiLMShape`, and fresh weights."""
    return BiLM(BiLMShape(**shape))


class ScalarMix(nn.Module):
    """A weighted mean of the layers, times a learned scale `gamma`. It starts as the plain mean."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.zeros(layers))
        self.gamma = nn.Parameter(torch.ones(1))

    def weights(self) -> Tensor:
        """(layers,): the share of each layer. The shares add up to one."""
        return self.scores.softmax(dim=0)

    def forward(self, layers: Tensor) -> Tensor:
        """(tokens, layers, width) to (tokens, width)."""
        return (layers * (self.gamma * self.weights())[:, None]).sum(dim=1)


class BiLMEngine:
    """Computes `BiLM.embed` on a CPU and without gradients, from weights that are packed once."""

    def __init__(self, bilm: BiLM, precision: str) -> None:
        self._bilm, threads = bilm, thread_share(2)

        def pack_highway(linear: Any) -> Callable[[Tensor], Tensor]:
            arrays = linear.weight.detach().numpy(), linear.bias.detach().numpy()
            times = PackedLinear(*arrays, precision, threads)
            return lambda inputs: torch.from_numpy(times(inputs.numpy()))

        self._highways = list(map(pack_highway, bilm.cnn.highways))
        self._stacks = [
            [RecurrentEngine(layer.as_cell(), precision, threads) for layer in bilm.stack(side)]
            for side in (0, 1)
        ]

    def __call__(self, sentences: Sequence[Sentence]) -> Floats:
        """Returns (tokens, width)."""
        shape, framed = self._bilm.shape, Framed.of(sentences)
        table = self._token_layer(framed.words)
        vectors = np.empty((len(framed.inner), shape.layers + 1, 2, shape.width), np.float32)
        vectors[:, 0] = table[framed.ids[framed.inner], None]
        position = token = 0
        for group in self._bilm.groups(sentences):
            lengths = framed.lengths[group]
            ids = framed.ids[position : (position := position + int(lengths.sum()))]
            out = vectors[token : (token := token + len(ids) - 2 * len(lengths)), 1:]
            side_by_side([partial(self._fill, side, table, ids, lengths, out) for side in (0, 1)])
        return vectors.reshape(len(vectors), -1)

    def _token_layer(self, words: Sequence[str]) -> Floats:
        @torch.no_grad()
        def encode(share: Sequence[str]) -> Floats:
            vectors: Floats = self._bilm.cnn(share, self._highways).numpy()
            return vectors

        size = min(max(len(words) // 2 + 1, _LEAST_WORDS), _MOST_WORDS)
        shares = [words[start : start + size] for start in range(0, len(words), size)]
        return np.concatenate(side_by_side([partial(encode, share) for share in shares]))

    def _fill(self, side: int, table: Floats, ids: Indices, lengths: Indices, out: Floats) -> None:
        """Write one direction's states into `out`, (tokens, layers, 2, shape.width).

        The token that ends a reading changes no output, so it is left out.
        """
        order = reversal(lengths) if side else np.arange(len(ids))
        distinct, ids = np.unique(
            np.delete(ids[order], np.cumsum(lengths) - 1), return_inverse=True
        )
        inputs, lengths = table[distinct], lengths - 1
        wanted = np.delete(np.arange(len(ids)), starts_of(lengths))
        wanted = wanted[reversal(lengths - 1)] if side else wanted
        for depth, engine in enumerate(self._stacks[side]):
            hiddens = engine.run(engine.input_terms(inputs), ids, lengths)
            inputs = hiddens + inputs if depth and self._bilm.shape.residual else hiddens
            ids = np.arange(len(ids))
            out[:, depth, side] = inputs[wanted]
