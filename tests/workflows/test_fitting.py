import itertools

import numpy as np
import pytest
import spacy
from spacy.cli.train import train as spacy_train
from spacy.tokens import DocBin
from spacy.util import load_model_from_config
from thinc.api import Config

from spacy_ctxemb import CtxembError
from spacy_ctxemb.layers.embed.sentence_cache import SentenceCache
from spacy_ctxemb.templates import make_config
from spacy_ctxemb.workflows.train.fitting import FrozenVectors, fit, read_examples

from ..helpers import entity_examples, labelled, on_host

TEXT = "We met Eve Adams in Paris."


@pytest.fixture
def config(lm_path):
    config = Config().from_str(make_config(embeddings=["flair"], lm=lm_path), interpolate=False)
    config["components"]["ctxemb_tagger"]["model"]["tok2vec"] |= {"hidden_size": 8, "reproject": 8}
    config["training"] |= {"max_steps": 12, "eval_frequency": 4}
    config["training"]["optimizer"]["learn_rate"]["initial_rate"] = 0.05
    return config


@pytest.fixture
def docs():
    return [example.reference for example in entity_examples(spacy.blank("en"))]


def output_of(nlp):
    return on_host(nlp.get_pipe("ctxemb_tagger").model.predict([nlp.make_doc(TEXT)]))


def test_the_result_is_that_of_spacy_train(config, docs, tmp_path):
    DocBin(docs=docs).to_disk(data := tmp_path / "data.spacy")
    config.to_disk(tmp_path / "my.cfg")
    paths = {"paths.train": str(data), "paths.dev": str(data)}
    spacy_train(tmp_path / "my.cfg", tmp_path / "run", overrides=paths)
    theirs = spacy.load(tmp_path / "run" / "model-best")
    fitted = fit(config, docs, docs)
    fitted.nlp.to_disk(tmp_path / "out")
    assert 0 < fitted.score == pytest.approx(theirs.meta["performance"]["ents_f"])
    for nlp in (fitted.nlp, spacy.load(tmp_path / "out")):
        np.testing.assert_allclose(output_of(nlp), output_of(theirs), atol=1e-4)


def test_the_best_weights_are_kept_and_not_the_last(config, docs):
    outputs, scores = [], iter([0.1, 0.9, 0.5, 0.2])

    def prepare(nlp):
        nlp.evaluate = lambda _: outputs.append(output_of(nlp)) or {"ents_f": next(scores)}

    fitted = fit(config, docs, docs, prepare=prepare)
    assert (fitted.step, fitted.score) == (4, 0.9)
    np.testing.assert_allclose(output_of(fitted.nlp), outputs[1], atol=1e-5)
    assert not np.allclose(outputs[1], outputs[3], atol=1e-3)


@pytest.mark.parametrize("has_dev", [True, False])
def test_ctrl_c_in_a_stream_keeps_what_was_learned(config, docs, has_dev):
    config["training"] |= {"max_epochs": -1, "max_steps": 1000, "eval_frequency": 500}
    config["training"]["batcher"]["size"] = 30

    def stream(nlp):
        yield from itertools.islice(itertools.cycle(read_examples(nlp, docs)), 160)
        raise KeyboardInterrupt

    fitted = fit(config, stream, docs if has_dev else None)
    assert fitted.interrupted and 20 < fitted.step < 50
    assert fitted.nlp.evaluate(read_examples(fitted.nlp, docs))["ents_f"] > 0.5


def test_a_second_run_embeds_nothing_again(config, docs, monkeypatch):
    kept, keep = [], SentenceCache._keep
    monkeypatch.setattr(SentenceCache, "_keep", lambda c, new: (kept.extend(new), keep(c, new)))
    shared = FrozenVectors()
    first, second = (fit(config, docs, frozen_vectors=shared).nlp for _ in range(2))
    assert len(kept) == len(docs)
    np.testing.assert_allclose(output_of(first), output_of(second), atol=1e-5)


def test_docs_reach_the_reader_without_a_file(config, docs, monkeypatch):
    monkeypatch.delattr(DocBin, "add")
    examples = read_examples(load_model_from_config(config, auto_fill=True), docs)
    assert [labelled(eg.reference.ents) for eg in examples] == [labelled(doc.ents) for doc in docs]


def test_a_faulty_config_is_named(config, docs):
    config["training"]["max_steps"] = "many"
    with pytest.raises(CtxembError, match="max_steps"):
        fit(config, docs)
