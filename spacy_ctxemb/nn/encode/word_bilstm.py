"""A BiLSTM whose input depends on each word alone, so that most of its work can be looked up."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...predict.kernels import PackedLinear
from ...predict.packing import Floats, Indices, bounded_groups
from ...predict.word_cache import Keys, WordCache
from ..matmul import Linear
from .bilstm import BiLSTM, BiLSTMEngine, Dropouts

_GROUP_TOKENS = 8192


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
        encoded: Tensor = self.bilstm(tokens, lengths, dropouts)
        return encoded


class WordBiLSTMEngine:
    """Computes what a `WordBiLSTM` does, on a CPU and without gradients.

    Everything up to the LSTM's input product is kept for each word. A word that was seen before
    then costs only the recurrent step.
    """

    def __init__(self, module: WordBiLSTM, precision: str, cache_bytes: int) -> None:
        mlp, hidden_size = module.mlp, module.bilstm.hidden_size
        self._mlp = PackedLinear(mlp.weight, mlp.bias, precision, torch.get_num_threads())
        self._bilstm = BiLSTMEngine(module.bilstm, precision)
        # A word has an input term for each of the two directions, with four gates in each.
        self.cache = WordCache((2, 4 * hidden_size), cache_bytes)

    def __call__(self, keys: Keys, lengths: Indices, embed: Callable[[Keys], Floats]) -> Floats:
        """Encode sentences that lie end to end, as (tokens, 2 x hidden_size).

        keys: (tokens,), the hash of each word. embed: gives (words, input_size) for new words.
        """

        def input_terms(new: Keys) -> Floats:
            hidden = self._mlp(embed(new))
            return self._bilstm.input_terms(np.maximum(hidden, 0, out=hidden))

        parts, done = [], 0
        for group in bounded_groups(lengths.tolist(), _GROUP_TOKENS):
            tokens = slice(done, done := done + int(lengths[group].sum()))
            distinct, which = np.unique(keys[tokens], return_inverse=True)
            terms = self.cache.look_up(distinct, input_terms)
            parts.append(self._bilstm.read_terms(terms, which, lengths[group]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
