"""The window network of Collobert et al. (2011)."""

from torch import Tensor, nn
from torch.nn import functional

from ...predict.convolution import sliding_windows
from ...predict.packing import Indices
from ..convolution import ACTIVATIONS, Convolution
from ..matmul import Linear


class WindowEncoder(nn.Module):
    """A stack of convolutions, each over a `window` of words. Each but the first adds its input.

    reproject: the width of a linear map before the first layer, or None for no such map.
    """

    def __init__(
        self,
        input_size: int,
        width: int,
        window: int,
        depth: int,
        reproject: int | None,
        activation: str,
    ) -> None:
        super().__init__()
        self.window, self._activation = window, ACTIVATIONS[activation]
        self.reprojection = Linear(input_size, reproject) if reproject else None
        self.layers = nn.ModuleList(
            Convolution(size, width, window, learns_padding=True)
            for size in [reproject or input_size] + [width] * (depth - 1)
        )

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon may update."""
        return [weight for name, weight in self.named_parameters() if name.endswith("weight")]

    def forward(self, vectors: Tensor, lengths: Indices, dropout: float) -> Tensor:
        """(tokens, input_size), sentences end to end, to (tokens, width)."""
        windows = sliding_windows(lengths, self.window, "same")
        vectors = functional.dropout(vectors, dropout, training=dropout > 0)
        if self.reprojection is not None:
            vectors = self.reprojection(vectors)
        for depth, layer in enumerate(self.layers):
            change = self._activation(layer(vectors, windows))
            change = functional.dropout(change, dropout, training=dropout > 0)
            vectors = vectors + change if depth else change
        return vectors
