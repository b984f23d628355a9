"""The neural probabilistic language model of Bengio et al. (2003)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...runtime.matmul import Linear
from ..embedding import embedding_table


@dataclass(frozen=True)
class NeuralLMShape:
    """context: the earlier words that it reads. direct: whether it has the term Wx."""

    context: int
    width: int
    hidden_size: int
    direct: bool = True


class NeuralLM(nn.Module):
    """y = b + Wx + U tanh(d + Hx), where x joins the context's rows of `table`.

    `output` holds U and W side by side. words: the first stands for all others.
    """

    def __init__(self, words: Sequence[str], shape: NeuralLMShape) -> None:
        super().__init__()
        self.words, self.shape = list(words), shape
        self._ids, inputs = {word: i for i, word in enumerate(words)}, shape.context * shape.width
        self.table = embedding_table(len(words), shape.width)
        self.table.weight.data *= 0.1  # Or chance would outweigh what a rare word learns.
        self.hidden = Linear(inputs, shape.hidden_size)
        self.output = Linear(shape.hidden_size + inputs * shape.direct, len(words))

    def ids(self, words: Sequence[str]) -> list[int]:
        return [self._ids.get(word, 0) for word in words]

    def forward(
        self, contexts: Tensor, drop: Callable[[Tensor], Tensor] = torch.positive
    ) -> Tensor:
        """(rows, context) ids to (rows, words) logits."""
        x = self.table(contexts).flatten(1)
        hidden = self.hidden(x).tanh()
        return self.output(drop(torch.cat([hidden, x], dim=1) if self.shape.direct else hidden))
