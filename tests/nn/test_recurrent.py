"""Our recurrent layers and their gradients against torch's own modules."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from spacy_ctxemb.nn.encode.bilstm import BiLSTM, Dropouts
from spacy_ctxemb.nn.recurrent import ProjectedLSTM, RecurrentLayer
from spacy_ctxemb.predict.cells import Cell, Clips
from spacy_ctxemb.predict.packing import Packing

some_lengths = st.lists(st.integers(1, 9), min_size=1, max_size=6).map(np.array)


@given(lengths=some_lengths, rank=st.sampled_from([None, 2]))
def test_gradient_equals_torchs(lengths, rank):
    layer, sizes = RecurrentLayer(3, 5, rank=rank).double(), Packing(lengths).sizes
    inputs = torch.randn(lengths.sum(), 3).double().requires_grad_()
    state, weights = torch.randn(2, len(lengths), 5).double(), torch.randn(lengths.sum(), 5)
    results = []
    for hiddens, last in (
        layer(inputs, None, sizes, state),
        layer.run_native(inputs, sizes, state),
    ):
        gradients = torch.autograd.grad((hiddens * weights).sum(), [inputs, *layer.parameters()])
        results.append((hiddens, last, *gradients))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("reproject", [None, 2])
def test_bilstm_equals_torchs(reproject):
    module, lengths = BiLSTM(9, 4, 2, reproject), np.array([3, 1, 7, 3])
    reference = torch.nn.LSTM(reproject or 9, 4, 2, bidirectional=True)
    for suffix, layers in (("", module.forwards), ("_reverse", module.backwards)):
        for depth, layer in enumerate(layers):
            for name, parameter in layer.named_parameters():
                getattr(reference, f"{name}_l{depth}{suffix}").data.copy_(parameter)
    vectors = torch.randn(lengths.sum(), 9)
    inputs = module.reprojection(vectors) if reproject else vectors
    packed = pack_sequence(inputs.split(lengths.tolist()), enforce_sorted=False)
    expected = torch.cat(unpack_sequence(reference(packed)[0])).detach()
    torch.testing.assert_close(module(vectors, lengths, Dropouts()), expected)


def test_dropouts_have_their_shapes():
    ones, lengths = torch.ones(60, 50), np.array([20, 40])
    words = Dropouts(word=0.5).apply(ones, lengths, words=True)
    assert set(words.sum(1).tolist()) == {0, 50}
    first, second = Dropouts(locked=0.5).apply(ones, lengths, words=True).split([20, 40])
    assert (first == first[0]).all() and (second == second[0]).all()
    assert (first[0] != second[0]).any() and set(first[0].tolist()) == {0, 2}


@given(lengths=some_lengths, projects=st.booleans())
def test_projected_gradient_equals_that_of_its_formula(lengths, projects):
    layer = ProjectedLSTM(3, 5 if projects else 3, Clips(0.4, 0.2), projects).double()
    packing, inputs = Packing(lengths), 3 * torch.randn(lengths.sum(), 3).double()
    weights = Cell(
        layer.weight_ih, layer.bias, layer.weight_hh, None, None, layer.weight_hr, layer.clips
    )
    step = weights.formula(lambda weight, *_: lambda x: x @ weight.t())
    expected = []
    for sequence in inputs.requires_grad_().split(lengths.tolist()):
        hidden, cell = layer.initial_hidden, layer.initial_cell
        for row in sequence.split(1):
            hidden, cell = step(row @ layer.weight_ih.t() + layer.bias, hidden, cell)
            expected.append(hidden)
    found = layer(inputs[packing.pack[0]], packing.sizes)[0][packing.unpack[0]]
    weights, leaves = torch.randn_like(found), [inputs, *layer.parameters()]
    results = [
        (hiddens, *torch.autograd.grad((hiddens * weights).sum(), leaves))
        for hiddens in (found, torch.cat(expected))
    ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_torchs_operator_takes_a_long_sequence_in_slices(cell, monkeypatch):
    layer, sizes = RecurrentLayer(3, 4, cell), Packing(np.array([7, 2, 5])).sizes
    inputs, state, results = torch.randn(14, 3), torch.randn(2, 3, 4), []
    for steps in (99, 3):
        monkeypatch.setattr("spacy_ctxemb.nn.recurrent._MOST_STEPS", steps)
        hiddens, last = layer.run_native(inputs, sizes, state)
        results.append((hiddens, last, *torch.autograd.grad(hiddens.sum(), layer.weight_hh)))
    torch.testing.assert_close(*results)
