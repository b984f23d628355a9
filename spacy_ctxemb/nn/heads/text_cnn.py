"""The network of Kim's (2014) convolutional text classifier."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..convolution import ACTIVATIONS, Convolution, Windows


class TextCNN(nn.Module):
    """A stack of `depth` convolutions for each width, and an output layer for the pooled values.

    filters: the number for each width. slots: the values that pooling keeps of each filter.
    """

    def __init__(
        self,
        inputs: int,
        widths: Sequence[int],
        filters: Sequence[int],
        depth: int,
        activation: str,
        slots: int,
        labels: int,
    ) -> None:
        super().__init__()
        self.widths, self.depth, self._activation = list(widths), depth, ACTIVATIONS[activation]
        self.convolutions = nn.ModuleList(
            Convolution(count if layer else inputs, count, width)
            for width, count in zip(widths, filters, strict=True)
            for layer in range(depth)
        )
        self.output = nn.Linear(slots * sum(filters), labels)

    def forward(self, vectors: Tensor, stack: int, windows: Sequence[Windows]) -> Tensor:
        """Run the stack of one width, from (words, inputs) to (top windows, filters).

        stack: the number of the width. windows: those of each layer, from the lowest up.
        """
        for layer, own in enumerate(windows):
            vectors = self._activation(self.convolutions[stack * self.depth + layer](vectors, own))
        return vectors
