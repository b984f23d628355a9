"""A character language model that reads in one direction (Akbik et al. 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...predict.flair import DIRECTIONS, CharacterIds, CharLMShape, code_points
from ..embedding import embedding_table
from ..matmul import Linear
from ..recurrent import RecurrentLayer

__all__ = ["DIRECTIONS", "CharLM", "CharLMShape", "code_points"]


class CharLM(nn.Module):
    """An embedding, recurrent layers, an optional projection and a softmax over characters.

    characters: the item for each id. A longer item, such as "<unk>", matches no text.

    The state of all layers is one tensor, (layers, 2, rows, hidden_size).
    """

    initial_state: Tensor

    def __init__(self, characters: Sequence[str], shape: CharLMShape) -> None:
        super().__init__()
        self.characters, self.shape, self.width = list(characters), shape, shape.width
        self.encoder = embedding_table(len(characters), shape.embedding_size)
        input_sizes = [shape.embedding_size] + [shape.hidden_size] * (shape.layers - 1)
        self.layers = nn.ModuleList(
            RecurrentLayer(size, shape.hidden_size, shape.cell, shape.rank) for size in input_sizes
        )
        self.proj = Linear(shape.hidden_size, self.width) if shape.projection_size else None
        self.decoder = Linear(self.width, len(characters)) if shape.has_decoder else None
        self.register_buffer("initial_state", torch.zeros(shape.layers, 2, 1, shape.hidden_size))
        self.encode = CharacterIds(characters, shape.unknown_id, shape.lower)

    def start(self, rows: int) -> Tensor:
        """The initial state for that many rows."""
        return self.initial_state.repeat(1, 1, rows, 1)

    def project(self, hiddens: Tensor) -> Tensor:
        """(rows, hidden_size) to (rows, width), through the projection if there is one."""
        return hiddens if self.proj is None else self.proj(hiddens)

    def forward(self, ids: Tensor, sizes: Sequence[int], state: Tensor) -> tuple[Tensor, Tensor]:
        """Read a packed batch from `state`, with gradients.

        ids: (positions,), in packed order.
        sizes: the number of rows in each step.

        Returns the top layer's states, (positions, hidden_size), and the detached state of the
        rows that are still there in the last step.
        """
        hiddens: Tensor = self.encoder.weight
        last = []
        for depth, layer in enumerate(self.layers):
            hiddens, layer_state = layer(hiddens, None if depth else ids, sizes, state[depth])
            last.append(layer_state)
        return hiddens, torch.stack(last)
