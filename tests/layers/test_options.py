"""What layers declare, shown on the manual's embedder from another package."""

import pickle
import re
import sys
from dataclasses import dataclass
from importlib import metadata

import catalogue
import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Span
from thinc.api import Adam, Model, MPSOps

from spacy_ctxemb import CtxembWarning, set_precision
from spacy_ctxemb.layers import api
from spacy_ctxemb.layers.options import layers_with, reach_of
from spacy_ctxemb.pipeline.embedder import ContextualEmbedder

from ..helpers import ROOT, arch, build, entity_examples, fit, stacked, tagger_config
from ..pipeline.test_load import cut_docs_at

OUTSIDER = {"@architectures": "my-package.WordLength.v1"}
LONG = "One sentence ends here. The next one follows. " * 10


@pytest.fixture
def my_package(tmp_path_factory, monkeypatch):
    """Lay the manual's file and entry point out as pip would."""
    page, folder = (ROOT / "docs" / "architecture.md").read_text(), tmp_path_factory.mktemp("site")
    (folder / "my_package.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    group, point = re.search(r"\[project.entry-points.(\w+)\]\n(.*)", page).groups()
    (record := folder / "my_package-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: my-package\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[{group}]\n" + point.replace('"', ""))
    monkeypatch.syspath_prepend(folder)
    # spaCy's registries read the entry points once, at import.
    monkeypatch.setattr(catalogue, "AVAILABLE_ENTRY_POINTS", metadata.entry_points())
    yield __import__("my_package")
    del sys.modules["my_package"]


def precisions(nlp):
    model = nlp.pipeline[0][1].model
    return [api.precision_of(layer) for layer, _ in layers_with(model, api.PrecisionOptions)]


def test_an_outside_embedder_switches_precision_and_is_saved_so(my_package, lm_path, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb", config={"model": stacked(a=OUTSIDER, b=arch("Flair", source=lm_path))})
    exact = nlp("a cat")._.ctxemb[:, :8]
    set_precision(nlp, "fastest")
    rounded = nlp("a cat")._.ctxemb[:, :8]
    assert 0 < np.abs(rounded - exact).max() < 0.01
    nlp.to_disk(tmp_path)
    for same in (nlp, spacy.load(tmp_path), pickle.loads(pickle.dumps(nlp))):
        assert precisions(same) == ["bfloat16", "int8"]
        np.testing.assert_array_equal(same("a cat")._.ctxemb[:, :8], rounded)
    overridden = spacy.load(tmp_path, config={"components.ctxemb.model.*.a.precision": "int8"})
    with pytest.warns(CtxembWarning, match="word_length.*no kernel"):
        assert precisions(overridden) == ["float32", "int8"]


def test_an_outside_embedder_learns_and_gets_long_docs_in_pieces(my_package, monkeypatch):
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb_tagger", config=tagger_config(OUTSIDER))
    layer = nlp.pipeline[0][1].model.layers[0].layers[0]
    fit(nlp, entity_examples(nlp), steps=0)
    untrained = layer.to_bytes()
    fit(nlp, entity_examples(nlp), steps=2)
    assert layer.to_bytes() != untrained
    expected, sizes, texts = [t._.ctxemb_score for t in nlp(LONG)], [], api.word_texts
    cut_docs_at(100, monkeypatch)
    monkeypatch.setattr(api, "word_texts", lambda d: sizes.append(sum(map(len, d))) or texts(d))
    assert [t._.ctxemb_score for t in nlp(LONG)] == pytest.approx(expected, abs=1e-5)
    assert max(sizes) == 20 and sum(sizes) == 100


def mark_spans(model, docs, is_train):
    marks = [np.zeros((len(doc), 1), "f") for doc in docs]
    for doc, own in zip(docs, marks, strict=True):
        own[[span.start for span in doc.spans.get("marked", ())]] = 1
    return marks, api.no_backprop


@pytest.mark.parametrize("attrs", [{}, {"options": {}}, api.declare(api.LayerOptions())])
def test_a_layer_that_reads_spans_keeps_them_whatever_its_name(attrs, monkeypatch):
    nlp, layer = spacy.blank("en"), Model("ctxemb_marks", mark_spans, dims={"nO": 1}, attrs=attrs)
    model = spacy.registry.architectures.get("spacy-ctxemb.Stacked.v1")(layer)
    doc = nlp(LONG)
    doc.spans["marked"] = [Span(doc, 77, 78)]
    cut_docs_at(100, monkeypatch)
    assert ContextualEmbedder(nlp.vocab, model)(doc)._.ctxemb.nonzero()[0].tolist() == [77]


def test_a_model_reaches_as_far_as_its_furthest_layer():
    words = arch("CharCNN")
    assert reach_of(build(stacked(a=words))) == "word"
    assert reach_of(build(stacked(a=words, b=arch("Flair")))) == "sentence"
    assert reach_of(build(arch("Frozen", embed=arch("Flair", context="doc")))) == "doc"
    encoder = spacy.registry.architectures.get("spacy-ctxemb.BiLSTM.v1")
    assert reach_of(encoder(build(words), splitter=lambda doc: [0])) == "doc"


def test_a_copy_has_options_of_its_own():
    model = build(arch("Flair", precision="int8"))
    copy = model.copy()
    api.options_of(model, api.PrecisionOptions).precision = "float32"
    assert api.precision_of(copy) == "int8"


def test_precision_needs_the_architectures_name():
    @dataclass(kw_only=True)
    class Nameless(api.PrecisionOptions):
        pass

    with pytest.raises(TypeError, match="must name its `architecture`"):
        Nameless()


def test_apples_gpu_is_not_passed_over_in_silence():
    with pytest.warns(CtxembWarning, match="MPS"):
        assert api.device_of(Model("layer", mark_spans, ops=MPSOps())).type == "cpu"


def test_a_shim_scales_its_learning_rate():
    moves = []
    for scale in (1.0, 0.1):
        shim = api.TorchShim(torch.nn.Linear, lr_scale=scale).copy()
        shim.create(in_features=3, out_features=2)
        weight = api.module_of(Model("layer", mark_spans, shims=[shim]), torch.nn.Linear).weight
        before, weight.grad = weight.detach().clone(), torch.ones_like(weight)
        shim.finish_update(Adam(0.1, L2=0.0))
        moves.append(before - weight.detach())
    torch.testing.assert_close(moves[1], moves[0] / 10)
