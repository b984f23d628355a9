"""Each recurrent network for a CPU against its torch module."""

import json
from dataclasses import asdict
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_ctxemb import CtxembError
from spacy_ctxemb.nn.embed import flair_words as torch_words
from spacy_ctxemb.nn.embed.flair import build_char_lms
from spacy_ctxemb.nn.encode import bilstm as torch_bilstm
from spacy_ctxemb.nn.pretrained import pack_char_lms
from spacy_ctxemb.predict import bilstm, flair_words
from spacy_ctxemb.predict.flair import DIRECTIONS, CharLMShape, FlairEngine, ReadingRule
from spacy_ctxemb.predict.pretrained import read_char_lms
from spacy_ctxemb.predict.weights import Weights

from ..helpers import random_lms

few = settings(max_examples=20)
some_lengths = st.lists(st.integers(1, 9), min_size=1, max_size=12).map(np.array)
some_words = st.lists(st.text("abcAB1é🙂", min_size=1, max_size=5), min_size=1, max_size=6)
cell_kinds = st.sampled_from(["lstm", "gru"])
ERRORS = {"float32": 1e-5, "float16": 2e-3, "int8": 0.04}
CHARACTERS = ["<unk>", *"\n abcA1"]


def weights_of(module):
    return Weights({name: tensor.numpy() for name, tensor in module.state_dict().items()})


def assert_close(found, expected, precision="float32"):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected.detach(), atol=ERRORS[precision])


# A reprojection to 2 columns stays apart, and one to 30 is folded into the input matrix.
@few
@given(some_lengths, st.integers(1, 2), st.sampled_from([None, 2, 30]), cell_kinds)
def test_bilstm(lengths, depth, reproject, cell):
    spec = {"input_size": 9, "hidden_size": 4, "depth": depth, "reproject": reproject, "cell": cell}
    module, vectors = torch_bilstm.BiLSTM(**spec), torch.randn(lengths.sum(), 9)
    found = bilstm.BiLSTM(weights_of(module), spec)(vectors.numpy(), lengths)
    assert_close(found, module(vectors, lengths, torch_bilstm.Dropouts()))


@few
@given(
    some_lengths, st.integers(1, 2), st.sampled_from([2, 30]), st.sampled_from(["float32", "int8"])
)
def test_word_bilstm(lengths, depth, reproject, precision):
    spec = {
        "input_size": 5,
        "mlp_size": 9,
        "hidden_size": 4,
        "depth": depth,
        "reproject": reproject,
    }
    module, words = torch_bilstm.WordBiLSTM(**spec), torch.randn(6, 5)
    which = np.random.randint(len(words), size=lengths.sum())
    network = bilstm.WordBiLSTM(weights_of(module), spec, precision, cache_mb=1)
    found = network(which.astype(np.uint64), lengths, lambda keys: words.numpy()[keys])
    assert_close(found, module(words, which, lengths, torch_bilstm.Dropouts()), precision)


lm_shapes = st.builds(
    CharLMShape,
    embedding_size=st.just(3),
    hidden_size=st.just(6),
    layers=st.integers(1, 2),
    cell=cell_kinds,
    rank=st.sampled_from([None, 2]),
    projection_size=st.sampled_from([None, 4]),
    has_decoder=st.booleans(),
    delimiter=st.sampled_from(["\n", "", "a\n"]),
    lower=st.booleans(),
)


@settings(max_examples=30)
@given(
    st.dictionaries(st.sampled_from(DIRECTIONS), lm_shapes, min_size=1),
    st.lists(some_words.map(tuple), min_size=1, max_size=10),
    st.builds(ReadingRule, st.booleans(), st.booleans()),
    st.sampled_from(list(ERRORS)),
)
def test_flair(shapes, sentences, rule, precision):
    config = {
        "hyperparameters": {direction: asdict(shape) for direction, shape in shapes.items()},
        "vocabulary": dict.fromkeys(shapes, CHARACTERS),
    }
    module = build_char_lms(**config)
    for lm in module.by_direction.values():
        lm.initial_state.uniform_(-1, 1)
        built = {name: tuple(tensor.shape) for name, tensor in lm.state_dict().items()}
        assert lm.shape.weight_shapes(len(CHARACTERS)) == built
    found = FlairEngine(weights_of(module), config, precision, rule)(sentences)
    assert_close(found, module.embed(sentences, rule), precision)


@few
@given(some_words, st.sampled_from([None, "plain", "affine"]))
def test_flair_word_table(words, norm):
    spec = {"words": ["a", "#", "b0", "A", "ab"], "width": 5, "norm": norm}
    module = torch_words.FlairWordTable(**spec)
    for parameter in module.parameters():
        parameter.data.normal_()
    assert_close(flair_words.FlairWordTable(weights_of(module), spec)(words), module(words))


@few
@given(some_words, st.integers(1, 3))
def test_flair_characters(words, copies):
    spec = {"characters": CHARACTERS, "char_width": 3, "hidden_size": 4}
    module, words = torch_words.FlairCharLSTM(**spec), words * copies
    assert_close(flair_words.FlairCharLSTM(weights_of(module), spec)(words), module(words))


@pytest.mark.parametrize(
    "change", [{"hidden_size": 7}, {"layers": 2}, {"has_decoder": False}, {"cell": "rnn"}, {"x": 1}]
)
def test_a_checkpoint_whose_config_does_not_fit_its_weights_is_refused(change, tmp_path):
    pack_char_lms(random_lms(), "en").save(tmp_path / "lm")
    config = json.loads((path := tmp_path / "lm" / "config.json").read_bytes())
    config["hyperparameters"]["backward"] |= change
    path.write_text(json.dumps(config))
    with pytest.raises(CtxembError, match="do not fit"):
        read_char_lms(tmp_path / "lm")


@pytest.mark.parametrize("kind", ["lstm", "gru", "words", "words-int8"])
def test_a_bilstms_result_does_not_depend_on_its_groups(kind, monkeypatch):
    spec = {"input_size": 9, "hidden_size": 4, "depth": 2, "reproject": 5}
    lengths = np.append(np.random.randint(1, 12, size=30), 50)
    vectors = np.random.randn(lengths.sum(), 9).astype("f")
    if kind.startswith("words"):
        weights = weights_of(torch_bilstm.WordBiLSTM(mlp_size=7, **spec))
        words = bilstm.WordBiLSTM(weights, spec, "int8" if "int8" in kind else "float32", 1)
        network, inputs = partial(words, embed=vectors.__getitem__), np.arange(len(vectors))
    else:
        spec["cell"] = kind
        network, inputs = bilstm.BiLSTM(weights_of(torch_bilstm.BiLSTM(**spec)), spec), vectors
    alone = [network(x, np.array([len(x)])) for x in np.split(inputs, lengths.cumsum()[:-1])]
    monkeypatch.setattr(bilstm, "_GROUP_TOKENS", 40)
    np.testing.assert_allclose(network(inputs, lengths), np.concatenate(alone), atol=1e-6)
