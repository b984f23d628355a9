"""A short run of each preset on a real transformer. These are the only tests that download."""

import json

import pytest
from huggingface_hub import hf_hub_download

import spacy_ctxemb

from ..conftest import give_up
from ..helpers import DEMO
from ..plain import run_without_torch

# It is the smallest that a preset uses, and here it takes the place of the others.
TRANSFORMER = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = (DEMO / "texts.txt").read_text().splitlines()[-12:]
PREDICT = """
import json, sys, spacy
docs = spacy.load(sys.argv[1]).pipe(sys.argv[2:])
entities = lambda doc: [[e.start, e.end, e.label_, e._.ctxemb_score] for e in doc.ents]
print(json.dumps([[doc.cats, entities(doc)] for doc in docs]))
"""


@pytest.fixture(scope="module")
def transformer():
    try:
        hf_hub_download(TRANSFORMER, "model.safetensors")
    except OSError as error:
        give_up(f"{TRANSFORMER} cannot be downloaded: {error}")
    return TRANSFORMER


def assert_the_same_without_torch(nlp, folder):
    found = json.loads(run_without_torch(PREDICT, folder, *TEXTS))
    assert any(cats or entities for cats, entities in found)
    for doc, (cats, entities) in zip(nlp.pipe(TEXTS), found, strict=True):
        own = [
            [e.start, e.end, e.label_, pytest.approx(e._.ctxemb_score, abs=1e-5)] for e in doc.ents
        ]
        assert entities == own and cats == pytest.approx(doc.cats, abs=1e-5)


@pytest.mark.parametrize(
    "preset, steps", [("small", 60), ("balanced", 35), ("accurate", 35), ("fast", 60)]
)
def test_a_tagger_learns_and_predicts_the_same_without_torch(preset, steps, tmp_path, request):
    settings = {"preset": preset, "max_steps": steps, "output": tmp_path / "out", "quiet": True}
    if preset != "small":
        settings["transformer"] = request.getfixturevalue("transformer")
    nlp = spacy_ctxemb.train(DEMO / "train.conll", dev=DEMO / "dev.conll", **settings)
    assert nlp.meta["report"]["dev"]["f1"] > 0.6
    assert_the_same_without_torch(nlp, tmp_path / "out")


def test_a_classifier_learns_and_predicts_the_same_without_torch(transformer, tmp_path):
    settings = {"transformer": transformer, "max_steps": 10, "output": tmp_path / "out"}
    nlp = spacy_ctxemb.train(DEMO / "tickets.csv", task="textcat", quiet=True, **settings)
    assert nlp.meta["report"]["dev"]["f1"] > 0.6
    assert_the_same_without_torch(nlp, tmp_path / "out")
