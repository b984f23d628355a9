"""`WordBiLSTM`, whose cache must never show in its results."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from thinc.api import Adam

from spacy_ctxemb import CtxembError
from spacy_ctxemb.predict import char_cnn
from spacy_ctxemb.predict.word_cache import WordCache

from ...helpers import arch, build, entity_examples, fit, on_host

TEXTS = ["We met Bob in Oslo. The cat met Bob.", "", " \n", "Oslo", "Ada  met the dog"]


def encoder(**settings):
    sizes = {"mlp_size": 12, "reproject": 8, "hidden_size": 8}
    quiet = {"word_dropout": 0.0, "locked_dropout": 0.0}
    return arch("WordBiLSTM", embed=arch("CharCNN", width=8), **sizes, **quiet, **settings)


def values_of(keys):
    return np.broadcast_to(keys.astype(np.float32)[:, None], (len(keys), 6))


@pytest.mark.parametrize("depth", [1, 2])
def test_prediction_agrees_with_training_whatever_came_before(depth):
    layer, docs = build(encoder(depth=depth)).initialize(), list(spacy.blank("en").pipe(TEXTS))
    docs.append(spacy.blank("en")("Another vocabulary"))
    for chosen in (docs[3:], docs, docs[::-1]):
        expected = on_host(layer.begin_update(chosen)[0])
        np.testing.assert_allclose(on_host(layer.predict(chosen)), expected, atol=1e-5)


def test_each_word_is_embedded_once_even_across_memory_zones(monkeypatch, device):
    nlp, layer = spacy.blank("en"), build(encoder()).initialize()
    read, spell = [], char_cnn._spell
    monkeypatch.setattr(
        char_cnn, "_spell", lambda word, most: read.append(word) or spell(word, most)
    )
    for text in ("a b a", "b c", "c a"):
        with nlp.memory_zone():
            layer.predict([nlp(text)])
    assert sorted(read) == list("abc" if device == "cpu" else "aabbcc")


def test_it_learns_and_an_update_empties_the_cache():
    nlp = spacy.blank("en")
    model = nlp.add_pipe(
        "ctxemb_tagger", config={"model": arch("CRFTagger", tok2vec=encoder())}
    ).model
    examples = entity_examples(nlp)
    fit(nlp, examples, steps=60)
    assert nlp.evaluate(examples)["ents_f"] == 1
    nlp.update(examples, sgd=Adam(0.1))
    docs = list(nlp.tokenizer.pipe(TEXTS))
    expected = on_host(model.begin_update(docs)[0])
    np.testing.assert_allclose(on_host(model.predict(docs)), expected, atol=1e-4)


def test_an_embedder_that_reads_context_is_refused(lm_path):
    with pytest.raises(CtxembError, match="embedders that read only the word"):
        build(arch("WordBiLSTM", embed=arch("Flair", source=lm_path)))


@given(st.lists(st.sets(st.integers(0, 20), min_size=1)), st.integers(0, 8))
def test_the_cache_is_right_and_bounded(batches, capacity):
    cache = WordCache(6, capacity * 24)
    for batch in batches:
        keys = np.array(list(batch), np.uint64)
        np.testing.assert_array_equal(cache.look_up(keys, values_of), values_of(keys))
        assert len(cache) <= capacity


def test_a_word_in_steady_use_stays_in_the_cache():
    cache, computed = WordCache(6, 3 * 24), []
    for rare in range(1, 10):
        keys = np.array([0, rare], np.uint64)
        cache.look_up(keys, lambda new: computed.extend(new.tolist()) or values_of(new))
    assert computed == list(range(10))


def test_threads_share_a_cache_that_is_too_small():
    cache, generator = WordCache(6, 10 * 24), np.random.default_rng(0)
    batches = [generator.permutation(30)[:8].astype(np.uint64) for _ in range(400)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda keys: cache.look_up(keys, values_of), batches))
    np.testing.assert_array_equal(found, list(map(values_of, batches)))
