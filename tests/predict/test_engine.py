"""The prediction engine and its kernels against torch's own operators."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spacy_ctxemb.nn import matmul as products
from spacy_ctxemb.nn.recurrent import RecurrentLayer
from spacy_ctxemb.predict import cells
from spacy_ctxemb.predict.cells import Cell
from spacy_ctxemb.predict.engine import RecurrentEngine
from spacy_ctxemb.predict.packing import bounded_groups
from spacy_ctxemb.predict.weights import Weights

some_lengths = st.lists(st.integers(1, 9), min_size=1, max_size=6).map(np.array)


def cell_of(layer):
    arrays = {name: tensor.numpy() for name, tensor in layer.state_dict().items()}
    return Cell.of(Weights(arrays), layer.cell)


def engine_and_reference(layer, precision, lengths):
    table, ids = torch.randn(11, 3), np.random.randint(11, size=lengths.sum())
    initial = torch.rand(2, 1, layer.hidden_size) - 0.5
    wanted = np.random.permutation(len(ids))[: len(ids) // 2 + 1]
    with torch.no_grad():
        parts = table[ids].split(lengths.tolist())
        expected = torch.cat([layer.run_native(x, [1] * len(x), initial)[0] for x in parts])
    cell = replace(cell_of(layer), start=tuple(initial.numpy()))
    terms = table.numpy() @ cell.input_weight.T + cell.input_bias
    engine = RecurrentEngine(cell, precision, threads=1)
    found = engine.run(terms, ids, lengths, wanted=wanted)
    return found, expected.numpy()[wanted]


@pytest.mark.parametrize("precision, error", [("float32", 1e-5), ("float16", 1e-3), ("int8", 0.03)])
@pytest.mark.parametrize("cell, rank", [("lstm", None), ("lstm", 8), ("gru", None), ("gru", 8)])
def test_engine_with_more_sequences_than_rows(precision, error, cell, rank):
    lengths = np.append(np.random.randint(1, 12, size=200), 60)
    found, expected = engine_and_reference(RecurrentLayer(3, 40, cell, rank), precision, lengths)
    assert np.abs(found - expected).max() < error


def test_a_shared_prefix_is_read_once():
    cell, lengths = cell_of(RecurrentLayer(3, 4)), np.array([9] * 10 + [4])
    ids = np.concatenate([*([0, 1, 2, 3, 4, 5, 6, n, n] for n in range(10)), [0, 1, 2, 3]])
    terms, engine = np.random.randn(10, 16).astype("f"), RecurrentEngine(cell, "int8", threads=1)
    alone = [engine.run(terms, x, np.array([len(x)])) for x in np.split(ids, lengths.cumsum()[:-1])]
    steps, positions = engine._steps, []
    engine._steps = lambda *inputs: positions.append(inputs[1].size) or steps(*inputs)
    np.testing.assert_array_equal(engine.run(terms, ids, lengths), np.concatenate(alone))
    assert sum(positions) == 7 + 2 * 10


@given(lengths=some_lengths)
def test_engine_on_any_lengths(lengths):
    found, expected = engine_and_reference(RecurrentLayer(3, 4), "float32", lengths)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("cell, rank", [("lstm", None), ("lstm", 8), ("gru", None)])
def test_float16_is_the_same_with_and_without_torchs_kernel(cell, rank, monkeypatch):
    if not cells._has_half_kernel():
        pytest.skip("This torch has no kernel for half-precision weights.")
    weights, lengths = cell_of(RecurrentLayer(3, 40, cell, rank)), np.array([9, 2, 5])
    inputs = np.random.randn(16, len(weights.input_bias)).astype("f"), np.arange(16), lengths
    exact, rounded = (RecurrentEngine(weights, p, 1).run(*inputs) for p in ("float32", "float16"))
    monkeypatch.setattr(cells, "_LEAST_FOR_HALF_KERNEL", 1)
    engine = RecurrentEngine(weights, "float16", 1)
    assert engine._steps.func is cells._torch_steps
    assert np.abs(engine.run(*inputs) - rounded).max() < 2e-6 < np.abs(exact - rounded).max()


@given(sizes=st.lists(st.integers(1, 20)), budget=st.integers(1, 30))
def test_groups_cover_everything_within_the_budget(sizes, budget):
    groups = [sizes[group] for group in bounded_groups(sizes, budget)]
    assert [size for group in groups for size in group] == sizes
    assert all(len(group) == 1 or 0 < sum(group) <= budget for group in groups)


@pytest.fixture(params=[True, False], ids=["avx512", "avx2"])
def processor(request, monkeypatch):
    """Pose as either processor, and lower the sizes from which oneDNN is used to those of a test.

    Returns the calls to oneDNN, and whether there should be any that need AVX-512.
    """
    is_used = products.has_onednn() and request.param
    monkeypatch.setattr(products, "has_avx512", lambda: request.param)
    monkeypatch.setattr(products, "_LEAST_WEIGHTS", 1)
    monkeypatch.setattr(products, "_LEAST_MULTIPLICATIONS", 1)
    monkeypatch.setattr(products, "_onednn", onednn := mock.Mock(wraps=products._onednn))
    return onednn, is_used


def test_torch_has_the_onednn_operators_wherever_it_has_onednn():
    """They are private, and without this test a new name would only make the library slower."""
    assert products.has_onednn() == torch.backends.mkldnn.is_available()


@pytest.mark.parametrize("inputs, outputs", [(30, 7), (7, 30)])
def test_products_and_their_gradients_through_onednn(inputs, outputs, processor):
    layer, vectors = products.Linear(inputs, outputs), torch.randn(20, inputs, requires_grad=True)
    weights, leaves = torch.randn(20, outputs), [vectors, *layer.parameters()]
    results = [
        (found, *torch.autograd.grad((found * weights).sum(), leaves))
        for found in (layer(vectors), torch.nn.Linear.forward(layer, vectors))
    ]
    torch.testing.assert_close(*results)
    assert processor[0].call_count == 3 * processor[1]
    packed = products.packed_product(layer.weight)
    torch.testing.assert_close(packed(vectors.detach()) + layer.bias, results[1][0])


def test_training_an_lstm_through_onednn(processor):
    layer, sizes = RecurrentLayer(3, 5, rank=2), [3, 3, 1]
    inputs, state = torch.randn(7, 3), torch.randn(2, 3, 5)
    results = [
        (hiddens, *torch.autograd.grad(hiddens.square().sum(), list(layer.parameters())))
        for hiddens, _ in (
            layer(inputs, None, sizes, state),
            layer.run_native(inputs, sizes, state),
        )
    ]
    torch.testing.assert_close(*results)
    assert processor[0].called == products.has_onednn()
