"""The presets, over a tiny transformer in place of the one that they download."""

import pytest
import spacy
import torch

import spacy_ctxemb
from spacy_ctxemb.layers.shim import module_of
from spacy_ctxemb.nn.embed.transformer import Transformer
from spacy_ctxemb.nn.embed.transformer_import import import_transformer
from spacy_ctxemb.templates import make_config, presets

from ..helpers import PAIRS, intent_examples
from ..tiny_transformers import save_tiny_transformer


@pytest.mark.parametrize("preset", ["balanced", "accurate"])
def test_pairs_train_the_top_half_of_the_transformer_and_save_it(preset, tmp_path, monkeypatch):
    name = save_tiny_transformer(tmp_path / "bert", num_hidden_layers=12)
    monkeypatch.setattr(presets.Transformer, "name_for", lambda self, lang: name)
    settings = {"dev": PAIRS, "preset": preset, "max_steps": 1, "output": tmp_path / "model"}
    trained = spacy_ctxemb.train(PAIRS, task="pair", **settings)

    loaded = spacy.load(tmp_path / "model")
    layers = loaded.get_pipe("textcat").model.walk()
    (layer,) = (each for each in layers if each.name == "ctxemb_transformer")
    original, _ = import_transformer(name, None, True)
    blocks = zip(module_of(layer, Transformer).blocks, original.blocks, strict=True)
    changed = [not torch.equal(a.expansion.weight, b.expansion.weight) for a, b in blocks]
    assert changed == [False] * 6 + [True] * 6
    before, after = (nlp(spacy_ctxemb.pair(nlp, *PAIRS[0][:2])).cats for nlp in (trained, loaded))
    assert after == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize("preset", ["balanced", "accurate"])
def test_only_english_questions_get_a_frozen_reader(preset):
    english, german = (make_config("qa", lang=lang, preset=preset) for lang in ("en", "de"))
    assert "squad" in english and "fine_tune = 0" in english
    assert "squad" not in german and "fine_tune = 6" in german


@pytest.mark.parametrize("task", ["ner", "textcat", "intent"])
def test_a_transformer_of_ones_own_takes_the_presets_place_however_shallow(task, tmp_path):
    name = save_tiny_transformer(tmp_path / "bert", num_hidden_layers=1)
    docs = [example.reference for example in intent_examples(spacy.blank("en"))]
    nlp = spacy_ctxemb.train(docs, task=task, dev=docs, transformer=name, max_steps=1, quiet=True)
    layers = nlp.pipeline[0][1].model.walk()
    (layer,) = (each for each in layers if each.name == "ctxemb_transformer")
    assert (module_of(layer, Transformer).width, len(module_of(layer, Transformer).blocks)) == (
        16,
        1,
    )
