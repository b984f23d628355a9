"""The parts of word-level language models.

These are the feed-forward model of Bengio et al. (2003), and the adaptive softmax of Grave et al.
(2017), which is ELMo's output too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..matmul import Linear
from .tables import embedding_table

_CUTOFFS = (2000, 10_000, 50_000)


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


class WordSoftmax(nn.Module):
    """Predicts a word from a vector of size `width`. Rare words share clusters, to save time.

    words: first the word that stands for all unknown ones, then the others, the commonest first.
    cutoffs: the ids at which the clusters begin. The default suits the number of words.
    """

    def __init__(self, width: int, words: Sequence[str], cutoffs: Sequence[int] = ()) -> None:
        super().__init__()
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(words)}
        self.cutoffs = list(cutoffs or [c for c in _CUTOFFS if c < len(words)] or [len(words) - 1])
        # Each rarer cluster is half as wide as the one before, if the model is wide enough.
        narrowing = 2.0 if width >= 8 * 2 ** len(self.cutoffs) else 1.0
        self.adaptive = nn.AdaptiveLogSoftmaxWithLoss(width, len(words), self.cutoffs, narrowing)
        self.adaptive.head = Linear(width, self.adaptive.head_size)

    def ids(self, words: Sequence[str]) -> list[int]:
        """The id of each word, which is 0 for an unknown one."""
        return [self._ids.get(word, 0) for word in words]

    def forward(self, hiddens: Tensor, targets: Tensor) -> Tensor:
        """The summed cost in nats of `targets`, (rows,), given `hiddens`, (rows, width)."""
        # torch's adaptive softmax cannot run under the CPU's autocast.
        with torch.autocast("cpu", enabled=False):
            log_probabilities: Tensor = self.adaptive(hiddens.float(), targets).output
        return -log_probabilities.sum()

    def with_words(self, words: Sequence[str]) -> "WordSoftmax":
        """A copy that also knows `words`. Each starts as an average rare word."""
        added = [word for word in words if word not in self._ids]
        larger = WordSoftmax(self.adaptive.in_features, [*self.words, *added], self.cutoffs)
        weights, last = self.state_dict(), f"adaptive.tail.{len(self.cutoffs) - 1}.1.weight"
        weights[last] = torch.cat([weights[last], weights[last].mean(0).expand(len(added), -1)])
        larger.load_state_dict(weights)
        return larger
