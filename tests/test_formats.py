"""What users stored must go on opening. Never regenerate the files in `formats/`: add a version."""

import json
import shutil
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import spacy

from spacy_ctxemb import CtxembError
from spacy_ctxemb.io.checkpoint import FORMAT_VERSION
from spacy_ctxemb.nn.pretrained import load_char_lms
from spacy_ctxemb.pretraining.elmo import pretrain_elmo
from spacy_ctxemb.pretraining.flair import pretrain_flair
from spacy_ctxemb.pretraining.nlm import pretrain_nlm

from .helpers import arch, build, labelled

VERSIONS = [Path(__file__).parent / "formats" / f"v{n}" for n in range(1, FORMAT_VERSION + 1)]


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def saved(request):
    return request.param, json.loads((request.param / "expected.json").read_bytes())


def test_checkpoint(saved):
    folder, expected = saved
    layer = build(arch("Flair", source=str(folder / "checkpoint"))).initialize()
    vectors = layer.predict([spacy.blank("en")(expected["text"])])[0]
    np.testing.assert_allclose(vectors, expected["lm_vectors"], atol=1e-5)


def test_pretraining_state(saved, tmp_path):
    folder, expected = saved
    run = shutil.copytree(folder / "checkpoint", tmp_path / "run")
    scores = pretrain_flair([folder / "text.txt"], run, resume=True, max_steps=6)
    assert scores["forward"]["bits_per_character"] == pytest.approx(expected["bits"], abs=0.01)


def test_pipeline(saved):
    folder, expected = saved
    doc = spacy.load(folder / "pipeline")(expected["text"])
    assert labelled(doc.ents) == list(map(tuple, expected["entities"]))
    np.testing.assert_allclose([e._.ctxemb_score for e in doc.ents], expected["scores"], atol=1e-5)
    np.testing.assert_allclose(doc._.ctxemb, expected["lm_vectors"], atol=1e-5)


@pytest.mark.parametrize("kind, pretrain", [("elmo", pretrain_elmo), ("nlm", pretrain_nlm)])
def test_word_language_models(kind, pretrain, saved, tmp_path):
    folder, expected = saved[0], json.loads((saved[0] / "all-layers.json").read_bytes())
    run = shutil.copytree(folder / kind, tmp_path / "run")
    scores = pretrain([folder / "text.txt"], run, resume=True, max_steps=6)
    assert scores["forward"]["perplexity"] == pytest.approx(expected[kind], rel=0.005)


def test_pipeline_with_the_other_layers(saved):
    expected = json.loads((saved[0] / "all-layers.json").read_bytes())
    nlp = spacy.load(saved[0] / "all-layers")
    doc = nlp(expected["text"])
    assert labelled(doc.ents) == list(map(tuple, expected["entities"]))
    assert labelled(doc.spans["srl"]) == list(map(tuple, expected["roles"]))
    np.testing.assert_allclose(doc._.ctxemb, expected["vectors"], atol=1e-5)
    for name in ("textcat", "textcat_multilabel"):
        assert nlp.get_pipe(name)(doc).cats == pytest.approx(expected[name], abs=1e-5)


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("config.json", lambda b: b.replace(b'version": 1', b'version": 99'), "Upgrade"),
        ("config.json", lambda b: b.replace(b'hidden_size": 4', b'hidden_size": 5'), "do not fit"),
        ("config.json", lambda b: b[:40], "not a checkpoint's config"),
        ("model.safetensors", lambda b: b[:-8], "cut short"),
    ],
)
def test_damaged_checkpoints(name, change, cause, tmp_path):
    folder = shutil.copytree(VERSIONS[0] / "checkpoint", tmp_path / "lm")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(CtxembError, match=cause):
        load_char_lms(folder)


def test_every_entry_point_resolves():
    points = distribution("spacy-ctxemb").entry_points
    assert len(points) >= 13
    assert all(callable(point.load()) for point in points)
