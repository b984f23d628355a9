"""The convolutional text classifier of Kim (2014)."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..convolution import ACTIVATIONS, Convolution, Windows


class TextCNN(nn.Module):
    """A stack of convolutions for each width. slots: the values that pooling keeps of a filter."""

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
        """The top feature map of one width's stack. windows: of each of its layers."""
        for layer, own in enumerate(windows):
            vectors = self._activation(self.convolutions[stack * self.depth + layer](vectors, own))
        return vectors
