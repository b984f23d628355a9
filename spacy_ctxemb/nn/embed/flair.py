"""Character language models (Akbik et al. 2018). `predict/flair.py` has Flair's reading rule."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...predict.flair import GROUP_BYTES, CharacterIds, CharLMShape, ReadingRule, shapes_of
from ...predict.gpu_memory import batch_scale
from ...predict.packing import Packing, Sentence
from ..matmul import Linear
from ..recurrent import RecurrentLayer
from .tables import embedding_table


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


class CharLMs(nn.Module):
    """The character language models of one embedder, by direction.

    This is no `ModuleDict`, which cannot have the key "forward".
    """

    def __init__(self, by_direction: Mapping[str, CharLM]) -> None:
        super().__init__()
        self.by_direction = dict(by_direction)
        for direction, lm in by_direction.items():
            self.add_module(f"{direction}_lm", lm)

    def embed(self, sentences: Sequence[Sentence], rule: ReadingRule) -> Tensor:
        """Returns (tokens, width), on the models' device, with gradients if they are on."""
        columns = []
        for direction, lm in self.by_direction.items():
            device, parts = lm.initial_state.device, []
            for group in lm.shape.groups(sentences, GROUP_BYTES * batch_scale(device)):
                text, lengths, positions = rule.spell(group, direction, lm.shape.delimiter)
                packing = Packing(lengths)
                ids = torch.as_tensor(lm.encode(text)[packing.pack[0]], device=device).long()
                wanted = torch.as_tensor(packing.unpack[0, positions], device=device)
                hiddens, _ = lm(ids, packing.sizes, lm.start(len(group)))
                parts.append(lm.project(hiddens.index_select(0, wanted)))
            columns.append(torch.cat(parts))
        return torch.cat(columns, dim=1)


def build_char_lms(**config: Any) -> CharLMs:
    """The models that a checkpoint's config describes, with fresh weights."""
    shapes = shapes_of(config).items()
    return CharLMs({name: CharLM(config["vocabulary"][name], shape) for name, shape in shapes})
