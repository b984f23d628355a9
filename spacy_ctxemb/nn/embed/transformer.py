"""The encoder that BERT, RoBERTa, XLM-R and DistilBERT share, on windows laid end to end.

Hugging Face's classes pad a batch to its longest text. Here the linear layers, which are nearly
all of the arithmetic, see only real pieces.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...runtime.matmul import Linear
from ...runtime.packing import Indices, positions_within, starts_of
from .word_pieces import WordPieces

_INT8_LEVELS = 127
# Tokenizers number their pieces roughly by frequency, so the first ones stand in for text.
_SAMPLE_PIECES, _SAMPLE_WINDOWS, _SAMPLE_LENGTH = 5000, 8, 24


class SmoothedLinear(Linear):
    """A linear layer that also knows how to even out its inputs before they are rounded to int8.

    A few columns of a transformer's states are far larger than the rest, and would use up the
    256 levels. The int8 kernel rounds `(inputs - centre) / spread` instead, and makes up for it in
    the weights (Xiao et al. 2023). That cuts the error to a third.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        self.register_buffer("centre", torch.zeros(in_features))
        self.register_buffer("spread", torch.ones(in_features))

    def measure(self, inputs: Tensor) -> None:
        """Choose `centre` and `spread` from sample inputs, (rows, in_features)."""
        deviations = inputs.std(dim=0)
        # The added share keeps a column that hardly moves in the sample from being blown up.
        deviations = deviations + 0.3 * deviations.mean() + 1e-6
        weight_sizes = self.weight.detach().square().mean(dim=0).sqrt() + 1e-6
        self.centre, self.spread = inputs.mean(dim=0), (deviations / weight_sizes).sqrt()


class TransformerBlock(nn.Module):
    """Self-attention and then a feed-forward network, each with a residual and a layer norm."""

    def __init__(self, width: int, inner_width: int, heads: int, epsilon: float) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = SmoothedLinear(width, 3 * width)
        self.attention_output = Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, epsilon)
        self.expansion = SmoothedLinear(width, inner_width)
        self.contraction = Linear(inner_width, width)
        self.output_norm = nn.LayerNorm(width, epsilon)

    def forward(self, states: Tensor, lengths: Indices, dropout: float = 0.0) -> Tensor:
        """states: (pieces, width). lengths: (windows,). Returns (pieces, width)."""
        attend = attend_padded if states.is_cuda else attend_by_length
        attended = attend(self.query_key_value(states), lengths, self.heads)
        change = functional.dropout(self.attention_output(attended), dropout)
        states = self.attention_norm(states + change)
        change = self.contraction(functional.gelu(self.expansion(states)))
        result: Tensor = self.output_norm(states + functional.dropout(change, dropout))
        return result


def attend_by_length(projected: Tensor, lengths: Indices, heads: int) -> Tensor:
    """Attention within each window, without padding: neighbours of equal length share a call.

    projected: (pieces, 3 x width), the queries, keys and values. Returns (pieces, width).
    """
    firsts = np.flatnonzero(np.diff(lengths, prepend=0))
    groups = torch.split(projected, np.add.reduceat(lengths, firsts).tolist())
    return torch.cat(
        [
            _attend(group.view(-1, length, group.shape[1]), heads).flatten(0, 1)
            for group, length in zip(groups, lengths[firsts].tolist(), strict=True)
        ]
    )


def attend_padded(projected: Tensor, lengths: Indices, heads: int) -> Tensor:
    """The same in one padded call, because a GPU pays for each call rather than for arithmetic."""
    is_piece = np.arange(lengths.max()) < lengths[:, None]
    rows = torch.as_tensor(np.flatnonzero(is_piece), device=projected.device)
    mask = torch.as_tensor(is_piece[:, None, None], device=projected.device)
    padded = projected.new_zeros(is_piece.size, projected.shape[1]).index_copy(0, rows, projected)
    attended = _attend(padded.view(*is_piece.shape, -1), heads, mask)
    return attended.flatten(0, 1).index_select(0, rows)


def _attend(projected: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """(windows, length, 3 x width) -> (windows, length, width)"""
    query, key, value = torch.unflatten(projected, 2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    attended = functional.scaled_dot_product_attention(query, key, value, mask)
    return attended.transpose(1, 2).flatten(2)


class Transformer(nn.Module):
    """A table of pieces, and `depth` blocks above it. The table is never trained.

    compressed: the table is kept in int8, with one scale for each row.
    tokenizer, markers, unknown, separators: the arguments of `WordPieces`.
    has_segments: the model adds a vector to each piece of a pair's second text, as BERT does.
    """

    table: Tensor
    table_scales: Tensor | None
    positions: Tensor
    second_segment: Tensor | None

    def __init__(
        self,
        *,
        pieces: int,
        width: int,
        inner_width: int,
        heads: int,
        depth: int,
        window: int,
        epsilon: float,
        compressed: bool,
        tokenizer: str,
        markers: Sequence[int],
        unknown: int,
        separators: int = 1,
        has_segments: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.window = width, window
        self._tokenizer, self._markers, self._unknown = tokenizer, markers, unknown
        self._separators = separators
        kind = torch.int8 if compressed else torch.float32
        self.register_buffer("table", torch.empty(pieces, width, dtype=kind))
        self.register_buffer("table_scales", torch.empty(pieces, 1) if compressed else None)
        self.register_buffer("positions", torch.empty(window if depth else 0, width))
        self.register_buffer("second_segment", torch.empty(1, width) if has_segments else None)
        self.input_norm = nn.LayerNorm(width, epsilon)
        self.blocks = nn.ModuleList(
            TransformerBlock(width, inner_width, heads, epsilon) for _ in range(depth)
        )

    @cached_property
    def word_pieces(self) -> WordPieces:
        """The model's tokenizer."""
        return WordPieces(self._tokenizer, self._markers, self._unknown, self._separators)

    def look_up(self, ids: Indices) -> Tensor:
        """The table's rows for these pieces, as (pieces, width)."""
        rows = torch.as_tensor(ids, device=self.table.device)
        vectors = self.table.index_select(0, rows)
        return vectors if self.table_scales is None else vectors * self.table_scales[rows]

    def mean_of_pieces(self, words: Sequence[str]) -> Tensor:
        """The mean of each word's rows in the table, as (words, width)."""
        ids, counts = self.word_pieces.split(words)
        sizes = torch.as_tensor(counts, device=self.table.device)
        owners = torch.as_tensor(np.repeat(np.arange(len(words)), counts), device=sizes.device)
        vectors = self.look_up(ids)
        return (
            vectors.new_zeros(len(words), self.width).index_add_(0, owners, vectors)
            / sizes[:, None]
        )

    def embed(self, ids: Indices, lengths: Indices) -> Tensor:
        """The input of the first block, as (pieces, width). lengths: (windows,)."""
        places = torch.as_tensor(positions_within(lengths), device=self.table.device)
        inputs = self.look_up(ids) + self.positions.index_select(0, places)
        if self.second_segment is not None:
            # The second text is what follows a closing marker within a window.
            closed = np.cumsum(ids == self._markers[1]) - (ids == self._markers[1])
            is_second = closed > np.repeat(closed[starts_of(lengths)], lengths)
            inputs += (
                torch.as_tensor(is_second[:, None], device=inputs.device) * self.second_segment
            )
        states: Tensor = self.input_norm(inputs)
        return states

    def run(
        self, states: Tensor, lengths: Indices, blocks: range, summed: range, dropout: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Pass (pieces, width) through some blocks, which are counted from 0.

        Returns the last states, and the sum of the outputs of the blocks that are in `summed`.
        """
        total = torch.zeros_like(states)
        for number in blocks:
            states = self.blocks[number](states, lengths, dropout)
            if number in summed:
                total = total + states
        return states, total

    @torch.no_grad()
    def calibrate(self) -> None:
        """Measure the inputs of each `SmoothedLinear`, on a fixed sample of common pieces."""
        shape = _SAMPLE_WINDOWS, min(_SAMPLE_LENGTH, self.window)
        ids = np.random.default_rng(0).integers(min(_SAMPLE_PIECES, len(self.table)), size=shape)
        ids[:, [0, -1]] = self._markers
        lengths = np.full(*shape)
        with ExitStack() as hooks:
            for layer in self.modules():
                if isinstance(layer, SmoothedLinear):
                    hook = layer.register_forward_pre_hook(lambda own, given: own.measure(*given))
                    hooks.enter_context(hook)
            if self.blocks:
                self.run(
                    self.embed(ids.ravel(), lengths), lengths, range(len(self.blocks)), range(0)
                )


def compress_rows(table: Tensor) -> tuple[Tensor, Tensor]:
    """A (rows, width) table as int8 levels and (rows, 1) scales."""
    scales = table.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / _INT8_LEVELS
    return (table / scales).round_().to(torch.int8), scales
