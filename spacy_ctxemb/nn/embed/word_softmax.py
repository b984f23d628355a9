"""A word-level language model's output: the adaptive softmax of Grave et al. (2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..matmul import Linear

_CUTOFFS = (2000, 10_000, 50_000)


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
