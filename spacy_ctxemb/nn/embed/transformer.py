"""The encoder of BERT, its relatives, MPNet and ModernBERT, on windows laid end to end.

Hugging Face's classes pad a batch to its longest text. Here the linear layers, which are nearly
all of the arithmetic, see only real pieces.
"""

import copy
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.packing import Indices, positions_within
from ...predict.transformer import UNSEEN, in_second_text
from .transformer_blocks import BertBlock, Layout, ModernBertBlock, SmoothedLinear

_INT8_LEVELS = 127
# oneDNN compiles and keeps megabytes of kernels for each shape. So in training, one more window
# fills a batch up to a multiple of this many pieces.
_ROW_STEP = 32
# Tokenizers number their pieces roughly by frequency, so the first ones stand in for text.
_SAMPLE_PIECES, _SAMPLE_WINDOWS, _SAMPLE_LENGTH = 5000, 8, 24


class Transformer(nn.Module):
    """A table of pieces, and `depth` blocks above it. The table is never trained.

    compressed: the table is kept in int8, with one scale for each row.
    tokenizer, markers, unknown, separators: for `WordPieces`, which reads them from the spec.
    has_segments: the model adds a vector to each piece of a pair's second text, as BERT does.
    has_distances: each head adds a bias for the distance between two pieces, as MPNet's do.
    rotary_bases, reaches: for ModernBERT, each block's `rotary_base`, and how many pieces to
        either side a piece sees in it.
    onnx_norm: a CPU may normalise the input in ONNX Runtime. `predict/welford.py` says why not all.
    """

    table: Tensor
    table_scales: Tensor | None
    positions: Tensor
    second_segment: Tensor | None
    distance_biases: Tensor | None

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
        has_distances: bool = False,
        rotary_bases: Sequence[float] = (),
        reaches: Sequence[int] = (),
        onnx_norm: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.window = width, window
        self._markers, self._heads, self._reaches = markers, heads, reaches
        kind = torch.int8 if compressed else torch.float32
        self.register_buffer("table", torch.empty(pieces, width, dtype=kind))
        self.register_buffer("table_scales", torch.empty(pieces, 1) if compressed else None)
        places = window if depth and not rotary_bases else 0
        self.register_buffer("positions", torch.empty(places, width))
        self.register_buffer("second_segment", torch.empty(1, width) if has_segments else None)
        # From the furthest piece on the left to the furthest on the right.
        biases = torch.empty(heads, 2 * window - 1) if has_distances else None
        self.register_buffer("distance_biases", biases)
        self.input_norm = nn.LayerNorm(width, epsilon)
        self.blocks = nn.ModuleList()
        shape = width, inner_width, heads, epsilon
        for number in range(depth):
            if rotary_bases:
                self.blocks.append(ModernBertBlock(*shape, rotary_bases[number], number == 0))
            else:
                self.blocks.append(BertBlock(*shape))

    def block(self, number: int) -> BertBlock | ModernBertBlock:
        """One of the blocks, which are counted from 0."""
        block = self.blocks[number]
        assert isinstance(block, BertBlock | ModernBertBlock)
        return block

    def attention_bias(self, number: int, length: int) -> Tensor | None:
        """(heads, length, length): what a block adds to the scores of its attention, if any."""
        is_local = bool(self._reaches) and self._reaches[number] < length - 1
        if self.distance_biases is None and not is_local:
            return None
        places = torch.arange(length, device=self.table.device)
        distances = places - places[:, None]
        if self.distance_biases is not None:
            return self.distance_biases[:, distances + self.window - 1]
        bias = torch.where(distances.abs() <= self._reaches[number], 0.0, UNSEEN)
        return bias.expand(self._heads, -1, -1)

    def embed(self, ids: Indices, lengths: Indices) -> Tensor:
        """The input of the first block, as (pieces, width). lengths: (windows,)."""
        device = self.table.device
        rows = torch.as_tensor(ids, device=device)
        inputs = self.table.index_select(0, rows)
        if self.table_scales is not None:
            inputs = inputs * self.table_scales[rows]
        if len(self.positions):
            inputs += self.positions[torch.as_tensor(positions_within(lengths), device=device)]
        if self.second_segment is not None:
            is_second = in_second_text(ids, lengths, self._markers[1])
            inputs += torch.as_tensor(is_second, device=device) * self.second_segment
        states: Tensor = self.input_norm(inputs)
        return states

    def run(
        self, states: Tensor, lengths: Indices, blocks: range, summed: range, dropout: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Pass (pieces, width) through some blocks.

        Returns the last states, and the sum of the outputs of the blocks that are in `summed`.
        """
        pieces = len(states)
        if states.is_cpu and torch.is_grad_enabled() and (spare := -pieces % _ROW_STEP):
            states, lengths = nn.functional.pad(states, (0, 0, 0, spare)), np.append(lengths, spare)
        total, layout = torch.zeros_like(states), Layout(lengths, states.device)
        for number in blocks:
            block, bias = self.block(number), self.attention_bias(number, int(lengths.max()))
            states = block(states, layout, bias, dropout)
            if number in summed:
                total = total + block.output(states)
        return states[:pieces], total[:pieces]

    def narrowed(self, blocks: range, dtype: torch.dtype) -> "Transformer":
        """A copy with these blocks' linear layers in `dtype`. It shares all other weights."""
        copies = {id(tensor): tensor for tensor in (*self.parameters(), *self.buffers())}
        for layer in self.blocks[blocks.start : blocks.stop].modules():
            if isinstance(layer, nn.Linear):
                copies |= {id(own): nn.Parameter(own.data.to(dtype)) for own in layer.parameters()}
        return copy.deepcopy(self, copies)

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
