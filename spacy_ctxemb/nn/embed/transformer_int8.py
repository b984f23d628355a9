"""A transformer's blocks in int8 on a CPU, as one ONNX graph.

Each row of a product has its own scale, and attention runs on one window at a time. A window's
result therefore does not depend on what else is in the batch, and nothing is padded.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ...runtime.kernels import product
from ...runtime.onnx_graph import Graph, Session, Symbol
from ...runtime.packing import Indices
from .transformer import SmoothedLinear, Transformer, TransformerBlock

_MICROSOFT = "com.microsoft"


class Int8Blocks:
    """`Transformer.run` for fixed `blocks` and `summed`, without gradients."""

    @torch.no_grad()
    def __init__(self, network: Transformer, blocks: range, summed: range, threads: int) -> None:
        graph = Graph()
        states, lengths = graph.input(2), graph.input(1, np.int64)
        total = states * graph.constant(0)
        for number in blocks:
            block = network.blocks[number]
            assert isinstance(block, TransformerBlock)
            states = _block(block, states, lengths)
            if number in summed:
                total = total + states
        self._session = Session(graph, [states, total], threads)

    def __call__(self, states: Tensor, lengths: Indices) -> tuple[Tensor, Tensor]:
        """From (pieces, width) to the last states and the sum of the chosen layers."""
        last, total = map(torch.from_numpy, self._session(states.numpy(), lengths))
        return last, total


def _block(block: TransformerBlock, states: Symbol, lengths: Symbol) -> Symbol:
    graph = states.graph
    attended = _attend(_linear(block.query_key_value, states), lengths, block.heads)
    states = _norm(block.attention_norm, states + _linear(block.attention_output, attended))
    expanded = graph.apply("Gelu", _linear(block.expansion, states), domain=_MICROSOFT)
    return _norm(block.output_norm, states + _linear(block.contraction, expanded))


def _linear(layer: nn.Linear, inputs: Symbol) -> Symbol:
    weight, bias = layer.weight.data, layer.bias.data
    if isinstance(layer, SmoothedLinear):
        inputs = (inputs - _constant(inputs, layer.centre)) * _constant(inputs, 1 / layer.spread)
        # In float64, so that the bias does not depend on how many threads summed it.
        bias = (bias + weight.double() @ layer.centre.double()).float()
        weight = weight * layer.spread
    return product(inputs, weight, "int8", bounded=False) + _constant(inputs, bias)


def _norm(layer: nn.LayerNorm, inputs: Symbol) -> Symbol:
    scale, shift = _constant(inputs, layer.weight), _constant(inputs, layer.bias)
    return inputs.graph.apply("LayerNormalization", inputs, scale, shift, epsilon=layer.eps)


def _attend(projected: Symbol, lengths: Symbol, heads: int) -> Symbol:
    """projected: (pieces, 3 x width). Returns (pieces, width)."""
    graph = projected.graph
    body = Graph(graph)
    window = body.apply(
        "MultiHeadAttention", *body.input(3).chunk(3, 2), num_heads=heads, domain=_MICROSOFT
    )
    first_axis = graph.constant([0], np.int64)
    windows = graph.apply(
        "SplitToSequence", graph.apply("Unsqueeze", projected, first_axis), lengths, axis=1
    )
    attended = graph.apply("SequenceMap", windows, body=body.finish([window]))
    return graph.apply("Squeeze", graph.apply("ConcatFromSequence", attended, axis=1), first_axis)


def _constant(beside: Symbol, tensor: Tensor) -> Symbol:
    return beside.graph.constant(tensor.detach().numpy())
