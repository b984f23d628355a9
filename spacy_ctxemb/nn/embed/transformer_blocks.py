"""A transformer's layers, on windows laid end to end: those of BERT, and those of ModernBERT."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...predict.packing import Indices, positions_within
from ...predict.transformer import UNSEEN, rotary_angles
from ..matmul import Linear

# In shorter windows, attention is faster in float32 than in bfloat16.
_LONG_WINDOW = 64
_INT16_VALUES = 2**16
# These take any shape. cuDNN's kernel is left out, because it is compiled for each new one.
_GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Layout:
    """Where a batch's pieces lie. All blocks share it, as each copy to a GPU waits for the GPU."""

    def __init__(self, lengths: Indices, device: torch.device) -> None:
        self.lengths, self._device = lengths, device
        self._angles: dict[float, Tensor] = {}

    @cached_property
    def padding(self) -> tuple[Tensor, Tensor]:
        """In padded windows, whether each place has a piece, (windows, longest), and their rows."""
        is_piece = np.arange(self.lengths.max()) < self.lengths[:, None]
        rows = torch.as_tensor(np.flatnonzero(is_piece), device=self._device)
        return torch.as_tensor(is_piece, device=self._device), rows

    def angles(self, base: float, head_width: int) -> Tensor:
        """(pieces, 1, head_width / 2): how far ModernBERT turns each piece's queries and keys."""
        if base not in self._angles:
            by_place = rotary_angles(base, head_width, int(self.lengths.max()))
            by_piece = by_place[positions_within(self.lengths), None]
            self._angles[base] = torch.as_tensor(by_piece, device=self._device)
        return self._angles[base]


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


class BertBlock(nn.Module):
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

    def forward(
        self, states: Tensor, layout: Layout, bias: Tensor | None, dropout: float
    ) -> Tensor:
        """From (pieces, width) to the same. bias: as for `attend_by_length`."""
        attended = attend(self.query_key_value(states), layout, self.heads, bias)
        states = self.attention_norm(states + drop(self.attention_output(attended), dropout))
        change = self.contraction(functional.gelu(self.expansion(states)))
        result: Tensor = self.output_norm(states + drop(change, dropout))
        return result

    def output(self, states: Tensor) -> Tensor:
        """The layer's vectors, from the states that it passes on."""
        return states


class ModernBertBlock(nn.Module):
    """The block of Warner et al. (2024): norms come first, positions rotate, and GELU is gated.

    rotary_base: the base of the wavelengths by which queries and keys are rotated.
    is_first: its input has just been through a norm, so it has none before its attention.
    """

    def __init__(
        self,
        width: int,
        inner_width: int,
        heads: int,
        epsilon: float,
        rotary_base: float,
        is_first: bool,
    ) -> None:
        super().__init__()
        self.heads, self.rotary_base = heads, rotary_base
        self.attention_norm = None if is_first else nn.LayerNorm(width, epsilon)
        self.query_key_value = SmoothedLinear(width, 3 * width)
        self.attention_output = SmoothedLinear(width, width)
        self.expansion_norm = nn.LayerNorm(width, epsilon)
        self.expansion = SmoothedLinear(width, 2 * inner_width)
        self.contraction = SmoothedLinear(inner_width, width)
        self.output_norm = nn.LayerNorm(width, epsilon)

    def forward(
        self, states: Tensor, layout: Layout, bias: Tensor | None, dropout: float
    ) -> Tensor:
        """From (pieces, width) to the same. bias: as for `attend_by_length`."""
        inputs = states if self.attention_norm is None else self.attention_norm(states)
        projected = self._rotate(self.query_key_value(inputs), layout)
        attended = attend(projected, layout, self.heads, bias)
        states = states + drop(self.attention_output(attended), dropout)
        values, gates = self.expansion(self.expansion_norm(states)).chunk(2, dim=1)
        return states + drop(self.contraction(functional.gelu(values) * gates), dropout)

    def output(self, states: Tensor) -> Tensor:
        """The layer's vectors. The states grow from layer to layer, so each ends in a norm.

        That is a copy of the model's last norm, as if the model had been cut here.
        """
        result: Tensor = self.output_norm(states)
        return result

    def _rotate(self, projected: Tensor, layout: Layout) -> Tensor:
        """Turn the queries and keys of (pieces, 3 x width) by their places."""
        angles = layout.angles(self.rotary_base, self.query_key_value.in_features // self.heads)
        cosines, sines = angles.cos(), angles.sin()
        by_head = torch.unflatten(projected, 1, (3 * self.heads, -1))
        turning, values = torch.split(by_head, 2 * self.heads, dim=1)
        first, second = turning.chunk(2, dim=2)
        turned = torch.cat([first * cosines - second * sines, second * cosines + first * sines], 2)
        return torch.cat([turned.to(values.dtype), values], dim=1).flatten(1)


def drop(values: Tensor, rate: float) -> Tensor:
    """Dropout. On a CPU, four draws from each random number make it three times as fast."""
    if not rate or values.device.type != "cpu":
        return functional.dropout(values, rate)
    numbers = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    draws = numbers.view(torch.int16)[: values.numel()].view(values.shape)
    is_kept = draws >= int(rate * _INT16_VALUES) - _INT16_VALUES // 2
    return values * is_kept.to(values.dtype).div_(1 - rate)


def attend(projected: Tensor, layout: Layout, heads: int, bias: Tensor | None) -> Tensor:
    """Attention within each window, in the way that suits the device."""
    if projected.is_cuda:
        return attend_padded(projected, layout, heads, bias)
    return attend_by_length(projected, layout.lengths, heads, bias)


def attend_by_length(
    projected: Tensor, lengths: Indices, heads: int, bias: Tensor | None = None
) -> Tensor:
    """Attention within each window, without padding: neighbours of equal length share a call.

    projected: (pieces, 3 x width), the queries, keys and values. lengths: (windows,).
    bias: (heads, longest, longest), which is added to the scores. Returns (pieces, width).
    """
    firsts = np.flatnonzero(np.diff(lengths, prepend=0))
    groups = torch.split(projected, np.add.reduceat(lengths, firsts).tolist())
    results = []
    for group, length in zip(groups, lengths[firsts].tolist(), strict=True):
        own_bias = None if bias is None else bias[None, :, :length, :length]
        results.append(_attend(group.view(-1, length, group.shape[1]), heads, own_bias))
    return torch.cat(results)


def attend_padded(projected: Tensor, layout: Layout, heads: int, bias: Tensor | None) -> Tensor:
    """The same in one padded call, because a GPU pays for each call rather than for arithmetic."""
    is_piece, rows = layout.padding
    mask = is_piece[:, None, None]
    if bias is not None:
        mask = torch.where(mask, bias, UNSEEN)
    padded = projected.new_zeros(is_piece.numel(), projected.shape[1])
    padded.index_copy_(0, rows, projected)
    with sdpa_kernel(_GPU_KERNELS):
        return _attend(padded.view(*is_piece.shape, -1), heads, mask).index_select(0, rows)


def _attend(projected: Tensor, heads: int, mask: Tensor | None) -> Tensor:
    """(windows, length, 3 x width) -> (windows x length, width)"""
    parts = torch.unflatten(projected, 2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    # On a CPU, the gradient of torch's own kernel is slow in bfloat16.
    is_slow = parts.requires_grad and parts.dtype == torch.bfloat16 and not parts.is_cuda
    attended: Tensor
    if is_slow and projected.shape[1] >= _LONG_WINDOW:
        query, key, value = parts
        scores = (query * query.shape[3] ** -0.5) @ key.mT
        attended = (scores if mask is None else scores + mask).softmax(dim=3) @ value
    elif is_slow:
        with torch.autocast("cpu", enabled=False):
            query, key, value = parts.float()
            attended = functional.scaled_dot_product_attention(query, key, value, mask).bfloat16()
    else:
        query, key, value = parts
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
    return attended.transpose(1, 2).reshape(-1, projected.shape[2] // 3)
