"""Our LSTM gradient and inference engine against torch's own modules."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from spacy_ctxemb import CtxembWarning
from spacy_ctxemb.nn.embed.projected_lstm import ProjectedLSTM
from spacy_ctxemb.nn.encode.bilstm import BiLSTM, BiLSTMEngine, Dropouts
from spacy_ctxemb.nn.lstm_autograd import Clips
from spacy_ctxemb.nn.recurrent import RecurrentLayer
from spacy_ctxemb.runtime import kernels
from spacy_ctxemb.runtime import matmul as products
from spacy_ctxemb.runtime.combining import Combiner
from spacy_ctxemb.runtime.engine import RecurrentEngine
from spacy_ctxemb.runtime.packing import Packing, bounded_groups
from spacy_ctxemb.runtime.threads import side_by_side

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


def engine_and_reference(layer, precision, lengths):
    table, ids = torch.randn(11, 3), np.random.randint(11, size=lengths.sum())
    initial = torch.rand(2, 1, layer.hidden_size) - 0.5
    wanted = np.random.permutation(len(ids))[: len(ids) // 2 + 1]
    with torch.no_grad():
        terms = (table @ layer.weight_ih.t() + layer.input_bias()).numpy()
        parts = table[ids].split(lengths.tolist())
        expected = torch.cat([layer.run_native(x, [1] * len(x), initial)[0] for x in parts])
    engine = RecurrentEngine(layer, precision, threads=1)
    found = engine.run(terms, ids, lengths, wanted=wanted, initial=initial.numpy())
    return found, expected.numpy()[wanted]


@pytest.mark.parametrize("precision, error", [("float32", 1e-5), ("float16", 1e-3), ("int8", 0.03)])
@pytest.mark.parametrize("cell, rank", [("lstm", None), ("lstm", 8), ("gru", None), ("gru", 8)])
def test_engine_with_more_sequences_than_rows(precision, error, cell, rank):
    lengths = np.append(np.random.randint(1, 12, size=200), 60)
    found, expected = engine_and_reference(RecurrentLayer(3, 40, cell, rank), precision, lengths)
    assert np.abs(found - expected).max() < error


def test_a_shared_prefix_is_read_once():
    layer, lengths = RecurrentLayer(3, 4), np.array([9] * 10 + [4])
    ids = np.concatenate([*([0, 1, 2, 3, 4, 5, 6, n, n] for n in range(10)), [0, 1, 2, 3]])
    terms, engine = np.random.randn(10, 16).astype("f"), RecurrentEngine(layer, "int8", threads=1)
    alone = [engine.run(terms, x, np.array([len(x)])) for x in np.split(ids, lengths.cumsum()[:-1])]
    steps, positions = engine._steps, []
    engine._steps = lambda *inputs: positions.append(inputs[1].size) or steps(*inputs)
    np.testing.assert_array_equal(engine.run(terms, ids, lengths), np.concatenate(alone))
    assert sum(positions) == 7 + 2 * 10


@given(lengths=some_lengths)
def test_engine_on_any_lengths(lengths):
    found, expected = engine_and_reference(RecurrentLayer(3, 4), "float32", lengths)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_float16_without_its_kernel_falls_back_and_says_so_once(monkeypatch):
    def missing(*args):
        raise RuntimeError("no engine")

    monkeypatch.setattr(kernels, "_half_product", missing)
    monkeypatch.setattr(
        kernels, "_has_half_kernel", kernels.cache(kernels._has_half_kernel.__wrapped__)
    )
    with pytest.warns(CtxembWarning, match="float32 is used") as caught:
        for _ in range(2):
            found, expected = engine_and_reference(RecurrentLayer(3, 4), "float16", np.array([5]))
            np.testing.assert_allclose(found, expected, atol=1e-5)
    assert len(caught) == 1


@pytest.mark.parametrize("reproject", [None, 2, 30], ids=["plain", "apart", "folded"])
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
    np.testing.assert_allclose(BiLSTMEngine(module)(vectors.numpy(), lengths), expected, atol=1e-5)


@pytest.mark.parametrize("precision, error", [("float32", 1e-5), ("int8", 0.03)])
@pytest.mark.parametrize("reproject", [None, 2, 30], ids=["plain", "apart", "folded"])
def test_bilstm_reads_a_table_of_input_terms(reproject, precision, error):
    module, lengths = BiLSTM(9, 4, 2, reproject), np.random.randint(1, 9, size=50)
    words, ids = torch.randn(6, 9), np.random.randint(6, size=lengths.sum())
    engine = BiLSTMEngine(module, precision)
    found = engine.read_terms(engine.input_terms(words.numpy()), ids, lengths)
    np.testing.assert_allclose(found, module(words[ids], lengths, Dropouts()).detach(), atol=error)
    np.testing.assert_allclose(found, engine(words.numpy()[ids], lengths), atol=1e-6)


def test_dropouts_have_their_shapes():
    ones, lengths = torch.ones(60, 50), np.array([20, 40])
    words = Dropouts(word=0.5).apply(ones, lengths, words=True)
    assert set(words.sum(1).tolist()) == {0, 50}
    first, second = Dropouts(locked=0.5).apply(ones, lengths, words=True).split([20, 40])
    assert (first == first[0]).all() and (second == second[0]).all()
    assert (first[0] != second[0]).any() and set(first[0].tolist()) == {0, 2}


@given(sizes=st.lists(st.integers(1, 20)), budget=st.integers(1, 30))
def test_groups_cover_everything_within_the_budget(sizes, budget):
    groups = [sizes[group] for group in bounded_groups(sizes, budget)]
    assert [size for group in groups for size in group] == sizes
    assert all(len(group) == 1 or 0 < sum(group) <= budget for group in groups)


def test_tasks_share_the_threads_and_leave_the_callers_alone():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        assert side_by_side([torch.get_num_threads] * 2) == [2, 2]
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)


@given(lengths=some_lengths, projects=st.booleans())
def test_projected_gradient_equals_that_of_its_formula(lengths, projects):
    layer = ProjectedLSTM(3, 5 if projects else 3, Clips(0.4, 0.2), projects).double()
    packing, inputs = Packing(lengths), 3 * torch.randn(lengths.sum(), 3).double()
    step = layer.step_formula(lambda weight, *_: lambda x: x @ weight.t())
    expected = []
    for sequence in inputs.requires_grad_().split(lengths.tolist()):
        hidden, cell = layer.initial_hidden, layer.initial_cell
        for row in sequence.split(1):
            with mock.patch("spacy_ctxemb.runtime.cells._tanh", torch.tanh):
                hidden, cell = step(row @ layer.weight_ih.t() + layer.bias, hidden, cell)
            expected.append(hidden)
    found = layer(inputs[packing.pack[0]], packing.sizes)[0][packing.unpack[0]]
    weights, leaves = torch.randn_like(found), [inputs, *layer.parameters()]
    results = [
        (hiddens, *torch.autograd.grad((hiddens * weights).sum(), leaves))
        for hiddens in (found, torch.cat(expected))
    ]
    torch.testing.assert_close(*results)


def test_large_products_equal_torchs():
    layer, inputs = products.Linear(300, 500), torch.randn(600, 300, requires_grad=True)
    weights, leaves = torch.randn(600, 500), [inputs, *layer.parameters()]
    results = [
        (outputs, *torch.autograd.grad((outputs * weights).sum(), leaves))
        for outputs in (layer(inputs), torch.nn.Linear.forward(layer, inputs))
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    packed = products.packed_product(layer.weight, layer.bias)
    torch.testing.assert_close(packed(inputs.detach()), results[1][0], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("fails", [False, True])
def test_calls_that_wait_share_one_batch_and_its_fate(fails):
    combiner, batches, started = Combiner(), [], threading.Event()

    def embed(sentences):
        started.set()
        while not batches and len(combiner._waiting) < 3:
            time.sleep(0.001)
        batches.append(len(sentences))
        if fails and len(batches) == 2:
            raise MemoryError
        return np.array([[float(word)] for sentence in sentences for word in sentence])

    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(combiner, [("0",)], embed)
        started.wait()
        others = [pool.submit(combiner, [(str(n),) * n], embed) for n in (1, 2, 3)]
    assert batches == [1, 3] and first.result().tolist() == [[0]]
    for n, call in enumerate(others, start=1):
        assert (
            isinstance(call.exception(), MemoryError)
            if fails
            else call.result().tolist() == [[n]] * n
        )
    assert combiner([("5",)], embed).tolist() == [[5]]


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_torchs_operator_takes_a_long_sequence_in_slices(cell, monkeypatch):
    layer, sizes = RecurrentLayer(3, 4, cell), Packing(np.array([7, 2, 5])).sizes
    inputs, state, results = torch.randn(14, 3), torch.randn(2, 3, 4), []
    for steps in (99, 3):
        monkeypatch.setattr("spacy_ctxemb.nn.recurrent._MOST_STEPS", steps)
        hiddens, last = layer.run_native(inputs, sizes, state)
        results.append((hiddens, last, *torch.autograd.grad(hiddens.sum(), layer.weight_hh)))
    torch.testing.assert_close(*results)
