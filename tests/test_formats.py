"""What users stored must go on opening. Never regenerate the files in `formats/`: add a version."""

import json
import re
import shutil
from configparser import ConfigParser
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import spacy
from thinc.api import to_numpy

from spacy_ctxemb import CtxembError
from spacy_ctxemb.io.checkpoint import FORMAT_VERSION
from spacy_ctxemb.nn.pretrained import load_char_lms
from spacy_ctxemb.pretraining.elmo import pretrain_elmo
from spacy_ctxemb.pretraining.flair import pretrain_flair
from spacy_ctxemb.pretraining.nlm import pretrain_nlm

from .formats.store import EXAMPLES, run_pipeline, run_training
from .helpers import ROOT, arch, build, labelled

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


def examples_with(file):
    folders = sorted(path.parent for path in EXAMPLES.glob(f"*/{file}"))
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.name)


def assert_same(found, expected, place="result"):
    """Equal as JSON, with floats within 1e-5."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), place
        for key in expected:
            assert_same(found[key], expected[key], f"{place}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{place}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=1e-5), place
    else:
        assert found == expected, place


@examples_with("pipeline")
def test_a_stored_pipeline_predicts_the_same(folder):
    assert_same(run_pipeline(folder), json.loads((folder / "expected.json").read_bytes()))


@examples_with("config.cfg")
def test_a_stored_config_trains_as_well(folder):
    found, expected = run_training(folder)[1], json.loads((folder / "expected.json").read_bytes())
    assert found.pop("score") >= expected.pop("score") - 1e-5
    # A warm-up once began at zero, which wasted a step. It may begin anywhere up to the next rate.
    assert expected["rates"].pop(0) - 1e-5 <= found["rates"].pop(0) <= found["rates"][0] + 1e-5
    assert_same(found, expected)


def test_a_stored_config_still_copies_its_encoder():
    trained = run_training(EXAMPLES / "training")[0].get_pipe("tags").model
    source = spacy.load(EXAMPLES / "span-decoders" / "pipeline")
    doc = source.make_doc("We met Bob.")
    np.testing.assert_allclose(
        to_numpy(trained.get_ref("tok2vec").predict([doc])[0]),
        to_numpy(source.get_pipe("ctxemb_tagger").model.get_ref("tok2vec").predict([doc])[0]),
        atol=1e-5,
    )


def test_every_entry_point_has_a_stored_example():
    """`formats/store.py` says how to add one."""
    (setup := ConfigParser()).read(ROOT / "setup.cfg")
    groups = dict(setup["options.entry_points"])
    del groups["console_scripts"]
    names = [line.split()[0] for group in groups.values() for line in group.strip().splitlines()]
    configs = [path for folder in VERSIONS for path in folder.rglob("config.cfg")]
    used = re.findall(r'^(?:factory|@\w+) = "(.*)"', "".join(map(Path.read_text, configs)), re.M)
    assert {"ctxemb_tagger", "spacy-ctxemb.flair_spans.v1"} <= set(names)
    assert sorted(set(names) - set(used)) == []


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
