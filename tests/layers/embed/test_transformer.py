"""A tiny random BERT, made here, under `Frozen`."""

import shutil
import string

import numpy as np
import pytest
import spacy
import torch
from spacy.cli.train import train
from transformers import BertConfig, BertModel, BertTokenizerFast

from spacy_ctxemb import CtxembWarning, set_precision
from spacy_ctxemb.layers.embed import transformer_layers

from ...helpers import DEMO, ROOT, arch, build, entity_examples, fit, tagger_config


def save_tiny_bert(folder):
    """It sets its own seed, because a module's fixtures are made before a test's seed is set."""
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    (folder / "vocab.txt").write_text("\n".join([*pieces, *(f"##{c}" for c in pieces[5:])]))
    BertTokenizerFast(str(folder / "vocab.txt")).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 3}
    BertModel(BertConfig(vocab_size=57, num_attention_heads=2, **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return save_tiny_bert(tmp_path_factory.mktemp("bert"))


def test_a_word_is_the_mean_of_its_pieces_and_the_upper_layers(bert):
    nlp, layer = (
        spacy.blank("en"),
        build(arch("TransformerLayers", name=bert, layers=2)).initialize(),
    )
    docs = list(nlp.pipe(["a cat \n sat", "", "x" * 90 + " word" * 100 + " \u200b", "cats"]))
    found, *_, long, _ = layer.predict(docs)
    inputs = BertTokenizerFast.from_pretrained(bert)("a cat sat", return_tensors="pt")
    states = BertModel.from_pretrained(bert)(**inputs, output_hidden_states=True).hidden_states
    pieces = (states[-1] + states[-2])[0, 1:-1].detach() / 2
    expected = torch.stack([part.mean(0) for part in pieces.split([1, 3, 3])])
    np.testing.assert_allclose(found[[0, 1, 3]], expected, atol=1e-5)
    assert not found[2].any() and long[:-1].any(axis=1).all() and np.isfinite(long).all()


def test_bfloat16_is_close_and_can_be_set_later(bert):
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb", config={"model": arch("TransformerLayers", name=bert)})
    exact = nlp("a cat sat")._.ctxemb
    set_precision(nlp, "bfloat16")
    assert 0 < np.abs(nlp("a cat sat")._.ctxemb - exact).max() < 0.02
    assert nlp.get_pipe_config("ctxemb")["model"]["precision"] == "bfloat16"
    set_precision(nlp, "int8")
    with pytest.warns(CtxembWarning, match="transformer_layers: precision = 'int8' has no kernel"):
        np.testing.assert_allclose(nlp("a cat sat")._.ctxemb, exact, atol=0.01)


def test_frozen_reads_each_training_doc_once(bert, monkeypatch):
    nlp, read, embed = spacy.blank("en"), [], transformer_layers._embed
    monkeypatch.setattr(transformer_layers, "_embed", lambda m, s: read.extend(s) or embed(m, s))
    nlp.add_pipe(
        "ctxemb_tagger",
        config=tagger_config(arch("Frozen", embed=arch("TransformerLayers", name=bert))),
    )
    losses = fit(nlp, entity_examples(nlp), steps=25)
    assert len(read) == 4 and losses[-1] < losses[0] / 2


def test_frozen_takes_the_layer_of_spacy_transformers(bert):
    inner = {
        "@architectures": "spacy-transformers.Tok2VecTransformer.v3",
        "name": bert,
        "get_spans": {"@span_getters": "spacy-transformers.doc_spans.v1"},
        "tokenizer_config": {},
        "transformer_config": {},
        "pooling": {"@layers": "reduce_mean.v1"},
    }
    docs = list(spacy.blank("en").pipe(["", "a cat"]))
    layer = build(arch("Frozen", embed=inner, cache_mb=0)).initialize(X=docs)
    np.testing.assert_array_equal(layer.begin_update(docs)[0][1], layer.predict(docs)[1])
    assert layer.predict(docs[:1])[0].shape == (0, 16)


def test_the_shipped_config_trains_and_loads_without_the_source(bert, lm_path, tmp_path):
    source, data = shutil.copytree(bert, tmp_path / "bert"), str(DEMO / "dev.conll")
    settings = {
        "paths.train": data,
        "paths.dev": data,
        "paths.lm": lm_path,
        "training.max_steps": 1,
    }
    train(
        ROOT / "configs" / "ner-transformer.cfg",
        tmp_path,
        overrides=settings | {"vars.transformer": str(source)},
    )
    shutil.rmtree(source)
    assert spacy.load(tmp_path / "model-last")("A cat")[0]._.ctxemb_score > 0
