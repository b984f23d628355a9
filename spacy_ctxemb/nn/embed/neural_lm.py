"""The neural probabilistic language model of Bengio et al. (2003)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..embedding import embedding_table
from ..matmul import Linear


@dataclass(frozen=True)
class NeuralLMShape:
    """The sizes of a `NeuralLM`.

    context: the number of earlier words that it reads.
    width: the size of a word's vector.
    direct: whether the words' vectors also feed the output, through the term Wx.
    """

    context: int
    width: int
    hidden_size: int
    direct: bool = True


class NeuralLM(nn.Module):
    """Computes y = b + Wx + U tanh(d + Hx), where x joins the context's rows of `table`.

    The layer `output` holds U and W side by side. The first of `words` stands for unknown ones.
    """

    def __init__(self, words: Sequence[str], shape: NeuralLMShape) -> None:
        super().__init__()
        self.words, self.shape = list(words), shape
        self._ids, inputs = {word: i for i, word in enumerate(words)}, shape.context * shape.width
        self.table = embedding_table(len(words), shape.width)
        # Larger random values would outweigh the little that a rare word learns.
        self.table.weight.data *= 0.1
        self.hidden = Linear(inputs, shape.hidden_size)
        self.output = Linear(shape.hidden_size + inputs * shape.direct, len(words))

    def ids(self, words: Sequence[str]) -> list[int]:
        """The id of each word, which is 0 for an unknown one."""
        return [self._ids.get(word, 0) for word in words]

    def forward(
        self, contexts: Tensor, drop: Callable[[Tensor], Tensor] = torch.positive
    ) -> Tensor:
        """Ids, (rows, context), to the logits of the next word, (rows, words)."""
        x = self.table(contexts).flatten(1)
        hidden = self.hidden(x).tanh()
        return self.output(drop(torch.cat([hidden, x], dim=1) if self.shape.direct else hidden))
