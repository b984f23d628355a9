"""A transformer's blocks in int8 on a CPU, as one ONNX graph.

Each row of a product has its own scale, and attention runs on one window at a time. A window's
result therefore does not depend on what else is in the batch, and nothing is padded.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.kernels import product
from ...predict.onnx_graph import Graph, Session, Symbol
from ...predict.packing import Indices
from .transformer import Transformer
from .transformer_blocks import BertBlock, ModernBertBlock, SmoothedLinear

_MICROSOFT = "com.microsoft"


class Int8Blocks:
    """`Transformer.run` for fixed `blocks` and `summed`, without gradients."""

    @torch.no_grad()
    def __init__(self, network: Transformer, blocks: range, summed: range, threads: int) -> None:
        graph = Graph()
        states, lengths = graph.input(2), graph.input(1, np.int64)
        total = states * graph.constant(0)
        for number in blocks:
            block = network.block(number)
            bias = network.attention_bias(number, network.window)
            if isinstance(block, BertBlock):
                output = states = _bert_block(block, states, lengths, bias)
            else:
                states = _modern_block(block, states, lengths, bias, block.angles(network.window))
                output = _norm(block.output_norm, states) if number in summed else states
            if number in summed:
                total = total + output
        self._session = Session(graph, [states, total], threads)

    def __call__(self, states: Tensor, lengths: Indices) -> tuple[Tensor, Tensor]:
        """From (pieces, width) to the last states and the sum of the chosen layers."""
        last, total = map(torch.from_numpy, self._session(states.numpy(), lengths))
        return last, total


def _bert_block(block: BertBlock, states: Symbol, lengths: Symbol, bias: Tensor | None) -> Symbol:
    graph = states.graph
    attended = _attend(_linear(block.query_key_value, states), lengths, block.heads, bias)
    states = _norm(block.attention_norm, states + _linear(block.attention_output, attended))
    expanded = graph.apply("Gelu", _linear(block.expansion, states), domain=_MICROSOFT)
    return _norm(block.output_norm, states + _linear(block.contraction, expanded))


def _modern_block(
    block: ModernBertBlock, states: Symbol, lengths: Symbol, bias: Tensor | None, angles: Tensor
) -> Symbol:
    inputs = states if block.attention_norm is None else _norm(block.attention_norm, states)
    attended = _attend(_linear(block.query_key_value, inputs), lengths, block.heads, bias, angles)
    states = states + _linear(block.attention_output, attended)
    values, gates = _linear(block.expansion, _norm(block.expansion_norm, states)).chunk(2, 1)
    expanded = states.graph.apply("Gelu", values, domain=_MICROSOFT) * gates
    return states + _linear(block.contraction, expanded)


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


def _attend(
    projected: Symbol,
    lengths: Symbol,
    heads: int,
    bias: Tensor | None,
    angles: Tensor | None = None,
) -> Symbol:
    """From (pieces, 3 x width) to (pieces, width). bias, angles: those of the longest window."""
    graph = projected.graph
    body = Graph(graph)
    query, key, value = body.input(3).chunk(3, 2)
    if angles is not None:
        first_place = body.constant([0], np.int64)
        turns = first_place, _constant(query, angles.cos()), _constant(query, angles.sin())
        query = body.apply("RotaryEmbedding", query, *turns, domain=_MICROSOFT)
        key = body.apply("RotaryEmbedding", key, *turns, domain=_MICROSOFT)
    inputs = [query, key, value]
    if bias is not None:
        length = body.apply("Shape", value, start=1, end=2)
        starts, axes = body.constant([0, 0], np.int64), body.constant([2, 3], np.int64)
        ends = body.apply("Concat", length, length, axis=0)
        own_bias = body.apply("Slice", _constant(query, bias[None]), starts, ends, axes)
        left_out = Symbol(body, "")
        inputs += [left_out, left_out, own_bias]
    window = body.apply("MultiHeadAttention", *inputs, num_heads=heads, domain=_MICROSOFT)
    first_axis = graph.constant([0], np.int64)
    windows = graph.apply(
        "SplitToSequence", graph.apply("Unsqueeze", projected, first_axis), lengths, axis=1
    )
    attended = graph.apply("SequenceMap", windows, body=body.finish([window]))
    return graph.apply("Squeeze", graph.apply("ConcatFromSequence", attended, axis=1), first_axis)


def _constant(beside: Symbol, tensor: Tensor) -> Symbol:
    return beside.graph.constant(tensor.detach().numpy())
