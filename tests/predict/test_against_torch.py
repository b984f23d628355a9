"""The CPU's networks, held to the torch modules that training uses."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spacy_ctxemb.nn.embed.char_cnn import CharCNN
from spacy_ctxemb.nn.embed.tables import WordTable
from spacy_ctxemb.nn.embed.transformer_import import import_transformer
from spacy_ctxemb.nn.heads.tag_head import NestedTagHeads, TagHead
from spacy_ctxemb.predict import char_cnn, tag_head, transformer, word_table
from spacy_ctxemb.predict.packing import add_rows
from spacy_ctxemb.predict.weights import Weights
from spacy_ctxemb.predict.welford import welford_norm
from spacy_ctxemb.text.tags import biluo_tags

from ..tiny_transformers import FAMILIES, save_tiny_transformer

WORDS = st.lists(st.text(max_size=12), min_size=1, max_size=8)


def random_weights(module):
    """Gives the module weights that are not near zero or one, and returns them."""
    torch.manual_seed(0)
    for parameter in module.requires_grad_(False).parameters():
        parameter.uniform_(-0.5, 0.5)
    return Weights({name: tensor.numpy() for name, tensor in module.state_dict().items()})


def assert_close(found, expected):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected.numpy(), atol=1e-5)


@given(WORDS, st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(0, 2))
def test_char_cnn(words, windows, highway_layers):
    spec = {"width": 5, "char_width": 3, "windows": windows, "filters": [6] * len(windows)}
    module = CharCNN(**(spec := spec | {"highway_layers": highway_layers, "max_bytes": 9}))
    assert_close(char_cnn.CharCNN(random_weights(module), spec)(words), module(words))


@given(WORDS, st.sampled_from([0, 1022, 1023, 1024, 2050]))
def test_word_table(words, known):
    module = WordTable(**(spec := {"words": [], "width": 3, "max_words": 3000, "spread": 1.0}))
    module.learn([*map(str, range(known)), words[0]])
    table, words = word_table.WordTable(random_weights(module), spec), [*words, "7", "1021"]
    assert_close(table(table.find(words)), module(module.find(words)))


@given(st.sets(st.sampled_from("ABC"), min_size=1), st.booleans(), st.booleans(), st.booleans())
def test_tag_heads(labels, factored, learned, constrained):
    tags, vectors = biluo_tags(sorted(labels)), torch.randn(5, 4)
    module = TagHead(4, **(spec := {"tags": tags, "tags_are_biluo": True, "factored": factored}))
    scorer = tag_head.TagScorer(random_weights(module), spec)
    assert_close(scorer(vectors.numpy()), module(vectors))
    chain = module.chain(learned=learned, constrained=constrained)
    moves = chain.transitions, chain.start, chain.end
    for found, expected in zip(scorer.moves(learned, constrained), moves, strict=True):
        np.testing.assert_array_equal(found, expected)

    nested = NestedTagHeads(4, **(spec := {"tags": [tags, tags[:5]]}))
    scorer = tag_head.NestedTagScorer(random_weights(nested), spec)
    assert_close(scorer(vectors.numpy()), nested(vectors))


@pytest.fixture(scope="module", params=FAMILIES)
def networks(request, tmp_path_factory):
    name = save_tiny_transformer(tmp_path_factory.mktemp("transformer"), request.param)
    module, spec = import_transformer(name, None, compressed=request.param == "bert")
    return module, transformer.Transformer(random_weights(module), spec, "float32"), spec


@given(st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=30), min_size=1, max_size=4))
def test_transformer(networks, windows):
    module, network, spec = networks
    windows = [window[: spec["window"]] for window in windows]
    ids, lengths = np.concatenate(windows), np.array(list(map(len, windows)))
    blocks = range(3), range(1, 3)
    found = network.run(network.embed(ids, lengths), lengths, *blocks)
    with torch.no_grad():
        expected = module.run(module.embed(ids, lengths), lengths, *blocks)
    for pair in zip(found, expected, strict=True):
        assert_close(*pair)


@given(st.lists(st.integers(-1, 5)))
def test_rows_are_added_as_numpy_adds_them(owners):
    owners, values = np.array(owners, np.int64), np.random.rand(len(owners), 2)
    found, expected = np.ones((6, 2)), np.ones((6, 2))
    add_rows(found, owners, values)
    np.add.at(expected, owners[owners >= 0], values[owners >= 0])
    np.testing.assert_allclose(found, expected)


@pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="Not torch's x86 kernel."
)
class TestStoredInt8Transformers:
    """Their input must keep every bit that torch gave it, or their labels change."""

    @given(st.integers(1, 140), st.integers(1, 9))
    def test_the_norm_rounds_as_torch_does(self, lanes, rows):
        inputs, (weight, bias) = torch.randn(rows, 8 * lanes) + 0.3, torch.randn(2, 8 * lanes)
        expected = torch.layer_norm(inputs, [8 * lanes], weight, bias, 1e-5)
        found = welford_norm(inputs.numpy(), weight.numpy(), bias.numpy(), 1e-5)
        np.testing.assert_array_equal(found, expected)

    def test_a_spec_of_an_earlier_release_gets_that_norm(self, networks):
        module, _, spec = networks
        earlier = {key: value for key, value in spec.items() if key != "onnx_norm"}
        network = transformer.Transformer(random_weights(module), earlier, "int8")
        ids, lengths = np.arange(30), np.array([10, 20])
        np.testing.assert_array_equal(network.embed(ids, lengths), module.embed(ids, lengths))
