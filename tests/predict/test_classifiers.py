"""The CPU's classifiers and convolutions, held to the torch modules that training uses."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc

from spacy_ctxemb.layers.heads import classifier
from spacy_ctxemb.layers.heads.pooling import (
    average_pooling,
    k_max_pooling,
    max_pooling,
    region_pooling,
    section_pooling,
)
from spacy_ctxemb.layers.heads.text_classifiers import (
    build_text_cnn,
    build_text_ensemble,
    build_text_mean,
    build_text_prototypes,
)
from spacy_ctxemb.layers.shim import module_of
from spacy_ctxemb.nn.convolution import ACTIVATIONS
from spacy_ctxemb.predict import convolution

from ..helpers import arch, blank_with_vectors, build

TEXTS = st.lists(
    st.lists(st.sampled_from(["Bob", "met", "the", "cat", "Oslo", "zyx", ".", "\n"]), max_size=9),
    min_size=1,
    max_size=4,
)
WITHIN = st.sampled_from([max_pooling(), average_pooling(), k_max_pooling(1), k_max_pooling(3)])
FILTERS = st.fixed_dictionaries(
    {
        "widths": st.lists(st.integers(1, 4), min_size=1, max_size=2),
        "filters": st.integers(1, 3),
        "activation": st.sampled_from(sorted(ACTIVATIONS)),
        "depth": st.integers(1, 2),
        "padding": st.sampled_from(["wide", "narrow"]),
        "pooling": WITHIN
        | st.builds(region_pooling, st.integers(1, 3), WITHIN)
        | st.builds(section_pooling, st.just(["A", ""]), within=WITHIN),
        "dropout": st.just(0.0),
    }
)
WINDOWS = st.sampled_from([{}, {"stride": 2}, {"stride": 3}, {"tree": True}])


@pytest.fixture(scope="module")
def vocab():
    return blank_with_vectors().vocab


def make_docs(vocab, texts):
    docs = []
    for words in texts:
        heads = [place // 2 for place in range(len(words))]
        docs.append(doc := Doc(vocab, words, heads=heads, deps=["dep"] * len(words)))
        doc.spans["sections"] = [doc[1:4], doc[6:]]
    return docs


def with_random_weights(model, docs):
    model.initialize(X=docs, Y=np.zeros((1, 3), "f"))
    generator = torch.Generator().manual_seed(0)
    for name, tensor in module_of(model, torch.nn.Module).state_dict().items():
        tensor.uniform_(
            0.5 if name.endswith(("variance", "texts")) else -0.5, 1, generator=generator
        )
    return model


def assert_same_logits(make, vocab, texts, **options):
    docs = make_docs(vocab, texts)
    model = with_random_weights(make(build(arch("WordVectors")), **options), docs)
    # The pass of training comes first, since it also counts words and moves statistics.
    expected = classifier.begin_update(model, docs)[0].detach()
    found = classifier.predict_logits(model, docs)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    # A GPU reads a long Doc in pieces with torch.
    with (
        mock.patch("spacy_ctxemb.text.pieces.PIECE_CHARACTERS", 8),
        mock.patch.object(classifier, "PIECE_CHARACTERS", 8),
    ):
        in_pieces = classifier.predict_logits(model, docs)
        model.shims[0]._predict = None
        for found in (in_pieces, classifier.predict_logits(model, docs)):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@settings(max_examples=40)
@given(TEXTS, FILTERS, WINDOWS)
def test_text_cnn(vocab, texts, filters, windows):
    assert_same_logits(build_text_cnn, vocab, texts, **filters, **windows)


@settings(max_examples=15)
@given(TEXTS, FILTERS, st.sampled_from([4, 6]))
def test_text_ensemble(vocab, texts, filters, reproject):
    assert_same_logits(build_text_ensemble, vocab, texts, reproject=reproject, buckets=7, **filters)


@settings(max_examples=15)
@given(TEXTS)
def test_text_prototypes(vocab, texts):
    assert_same_logits(build_text_prototypes, vocab, texts, buckets=7)


@settings(max_examples=15)
@given(TEXTS, st.sampled_from(["mean", "tfidf"]))
def test_text_mean(vocab, texts, weighting):
    assert_same_logits(build_text_mean, vocab, texts, weighting=weighting)


@settings(max_examples=15)
@given(TEXTS, st.integers(1, 4), st.integers(1, 3), st.sampled_from([None, 2]))
def test_window(vocab, texts, window, depth, reproject):
    shape = {"width": 3, "window": window, "depth": depth, "reproject": reproject}
    docs = make_docs(vocab, texts)
    model = with_random_weights(build(arch("Window", embed=arch("WordVectors"), **shape)), docs)
    found, expected = np.concatenate(model.predict(docs)), model.begin_update(docs)[0]
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-5)


@pytest.mark.parametrize("name", sorted(ACTIVATIONS.keys() | convolution.ACTIVATIONS.keys()))
@pytest.mark.filterwarnings("error")
def test_activations(name):
    values = torch.tensor([[-200.0, -3.0, -0.5, 0.0, 0.7, 2.0, 200.0]])
    found = convolution.ACTIVATIONS[name](values.numpy())
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, ACTIVATIONS[name](values), atol=1e-6)
