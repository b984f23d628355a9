"""Callers that take turns on one cache of sentences."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import spacy

from spacy_ctxemb.layers.embed.sentence_cache import SentenceCache
from spacy_ctxemb.layers.options import PrecisionOptions, options_of
from spacy_ctxemb.predict.flair import FlairEngine

from ...helpers import arch, build, on_host


def numbers(sentences):
    return np.array([[float(word)] for sentence in sentences for word in sentence], "f")


def test_threads_that_miss_the_same_sentences_count_them_once():
    shared, alone, barrier = SentenceCache(10**6), SentenceCache(10**6), threading.Barrier(4)
    batches = [[("1", "2"), (str(own),), ("3",), ("1", "2")] for own in range(10, 14)]

    def compute_together(sentences):
        barrier.wait(timeout=60)
        return numbers(sentences)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: shared.embed(batch, compute_together), batches))
    for batch, result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(result, alone.embed(batch, numbers))
        result[:] = -1
        np.testing.assert_array_equal(shared.embed(batch, None), numbers(batch))
    assert shared.bytes == alone.bytes


def test_training_evaluation_and_another_precision_take_turns(lm_path, monkeypatch):
    nlp, read, run = spacy.blank("en"), [], FlairEngine.__call__
    train, dev = list(nlp.pipe(["a cat", "the dog"])), list(nlp.pipe(["the dog", "one bird"]))
    config = arch("Flair", source=lm_path, standardize=True)
    model = build(config).initialize(X=train)
    expected = [on_host(model.predict(docs)) for docs in (train, dev)]
    rounded = model.copy()
    options_of(rounded, PrecisionOptions).precision = "int8"
    in_int8 = on_host(rounded.predict(train))
    monkeypatch.setattr(FlairEngine, "__call__", lambda e, new: read.extend(new) or run(e, new))
    for _ in range(3):
        np.testing.assert_allclose(on_host(model.begin_update(train)[0]), expected[0], atol=1e-5)
        np.testing.assert_allclose(on_host(model.predict(dev)), expected[1], atol=1e-5)
    assert read == [("a", "cat"), ("the", "dog"), ("one", "bird")]
    options_of(model, PrecisionOptions).precision = "int8"
    np.testing.assert_allclose(on_host(model.predict(train)), in_int8, atol=1e-5)
    assert len(read) == 5
