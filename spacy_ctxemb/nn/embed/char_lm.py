"""A character language model that reads in one direction (Akbik et al. 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..embedding import embedding_table
from ..matmul import Linear
from ..recurrent import RecurrentLayer

DIRECTIONS = ("forward", "backward")


@dataclass(frozen=True)
class CharLMShape:
    """All that is needed, besides the characters, to build a model for saved weights.

    lower, tokenized, with_whitespace: how an imported model was read, as in the `Flair` layer.
    """

    embedding_size: int
    hidden_size: int
    layers: int = 1
    cell: str = "lstm"
    rank: int | None = None
    projection_size: int | None = None
    has_decoder: bool = True
    unknown_id: int = 0
    delimiter: str = "\n"
    lower: bool = False
    tokenized: bool = True
    with_whitespace: bool = True


def code_points(text: str) -> NDArray[np.uint32]:
    """(characters,): the Unicode number of each character."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")


class CharacterIds:
    """Maps text to one id per code point. With `lower`, a capital gets its small letter's."""

    def __init__(self, characters: Sequence[str], unknown_id: int, lower: bool = False) -> None:
        known = {ord(item): index for index, item in enumerate(characters) if len(item) == 1}
        for index, item in enumerate(characters if lower else ()):
            if len(capital := item.upper()) == 1 and capital.lower() == item:
                known[ord(capital)] = index
        # The last entry stands for every higher code point.
        self._ids = np.full(max(known, default=0) + 2, unknown_id, dtype=np.int32)
        self._ids[list(known)] = list(known.values())

    def __call__(self, text: str) -> NDArray[np.int32]:
        """(characters,): the id of each character, or the unknown id."""
        return self._ids.take(code_points(text), mode="clip")


class CharLM(nn.Module):
    """An embedding, recurrent layers, an optional projection and a softmax over characters.

    characters: the item for each id. A longer item, such as "<unk>", matches no text.

    The state of all layers is one tensor, (layers, 2, rows, hidden_size).
    """

    initial_state: Tensor

    def __init__(self, characters: Sequence[str], shape: CharLMShape) -> None:
        super().__init__()
        self.characters = list(characters)
        self.shape = shape
        self.width = shape.projection_size or shape.hidden_size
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
