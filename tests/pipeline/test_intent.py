"""`ctxemb_intent`: both halves learn, from one pass of one stored embedder."""

import json

import numpy as np
import pytest
import spacy
import torch
from spacy.cli.train import train as spacy_train
from spacy.tokens import DocBin
from spacy.training import Example
from thinc.api import fix_random_seed

import spacy_ctxemb
from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.layers.embed import char_cnn
from spacy_ctxemb.layers.shim import TorchShim
from spacy_ctxemb.templates import make_config
from spacy_ctxemb.workflows.train import trainer

from ..helpers import arch, ctxemb, fit, intent_config, intent_examples, labelled
from ..workflows.corpora import shrink_presets

NLU = """version: "3.1"
nlu:
- intent: travel
  examples: |
{travel}
- intent: music
  examples: |
{music}
- lookup: city
  examples: |
    - Oslo
    - Quito
"""


def make():
    fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb_intent", config=intent_config(arch("CharCNN", width=16)))
    return nlp


def gradients(model):
    shims = [shim for node in model.walk() for shim in node.shims if isinstance(shim, TorchShim)]
    found = [p.grad for shim in shims for p in shim.module.parameters()]
    return [torch.zeros(()) if each is None else each.clone() for each in found]


@pytest.fixture(scope="module")
def trained():
    nlp = make()
    fit(nlp, intent_examples(nlp), steps=40)
    return nlp


def test_both_halves_learn_and_the_score_counts_whole_utterances(trained):
    doc = trained("fly to Oslo")
    assert (doc._.ctxemb_label, labelled(doc.ents)) == ("travel", [("Oslo", "city")])
    examples = intent_examples(trained)
    assert trained.evaluate(examples)["utterance_acc"] == 1
    examples[0].reference.ents = []
    examples[1].reference.cats = {"travel": 0.0, "music": 1.0}
    assert trained.evaluate(examples)["utterance_acc"] == 1 - 2 / len(examples)


def test_the_embedder_runs_once_and_is_stored_once(monkeypatch):
    calls, forward = [], char_cnn.forward

    def counting(model, docs, is_train):
        calls.append(len(docs))
        return forward(model, docs, is_train)

    monkeypatch.setattr(char_cnn, "forward", counting)
    nlp = make()
    fit(nlp, examples := intent_examples(nlp), steps=1)
    for work in (lambda: nlp.update(examples), lambda: list(nlp.pipe(["to Rome", "", "play"]))):
        calls.clear()
        work()
        assert len(calls) == 1
    pipe = nlp.get_pipe("ctxemb_intent")
    assert pipe.to_bytes(exclude=["vocab"]).count(pipe.model.layers[0].shims[0].to_bytes()) == 1


def test_the_embedder_gets_the_sum_of_both_halves_gradients():
    def gradient_from(*halves):
        nlp = make()
        fit(nlp, examples := intent_examples(nlp), steps=1)
        pipe = nlp.get_pipe("ctxemb_intent")
        for half in halves:
            getattr(pipe, half, pipe).update(examples)
        return gradients(pipe.model.layers[0])

    together, apart = gradient_from("whole"), gradient_from("intent", "slots")
    assert all(each.any() for each in together)
    torch.testing.assert_close(together, apart, atol=1e-5, rtol=1e-4)


def test_a_text_that_was_not_annotated_for_slots_teaches_nothing_about_them():
    nlp = make()
    fit(nlp, intent_examples(nlp), steps=1)
    pipe = nlp.get_pipe("ctxemb_intent")
    pipe.update([Example.from_dict(nlp.make_doc("fly to Oslo"), {"cats": {"travel": 1.0}})])
    head, encoder = pipe.slots.model, pipe.slots.model.layers[0]
    assert all(
        p.grad is None for layer in (head, encoder) for p in layer.shims[0].module.parameters()
    )
    assert any(each.any() for each in gradients(pipe.intent.model))


def test_a_long_doc_gets_the_answers_of_the_halves_alone(trained):
    pipe, text = (
        trained.get_pipe("ctxemb_intent"),
        "Please fly to Oslo now. The end is near. " * 600,
    )
    whole, apart = trained(text), pipe.slots(pipe.intent(trained.make_doc(text)))
    assert whole.ents and labelled(whole.ents) == labelled(apart.ents)
    np.testing.assert_allclose(list(whole.cats.values()), list(apart.cats.values()), atol=1e-6)


def test_each_half_takes_its_settings_at_load_time(trained, tmp_path):
    trained.to_disk(tmp_path)
    nlp = spacy.load(tmp_path, config={"components.ctxemb_intent.slots.threshold": 1.0})
    assert not nlp("fly to Oslo").ents and nlp("fly to Oslo").cats == trained("fly to Oslo").cats
    with pytest.raises(CtxembError, match="ctxemb_tagger has no setting 'treshold'"):
        spacy.load(tmp_path, config={"components.ctxemb_intent.slots.treshold": 1.0})


@pytest.fixture
def nlu(tmp_path):
    cities, artists = ["Oslo", "Rome", "Lima", "Paris"], ["Abba", "Queen", "Sting", "Adele"]
    travel = [f"    - {verb} to [{c}](city)" for c in cities for verb in ("fly", "go", "drive")]
    music = [f"    - {verb} [{a}](artist)" for a in artists for verb in ("play", "put on", "hear")]
    (path := tmp_path / "nlu.yml").write_text(
        NLU.format(travel="\n".join(travel), music="\n".join(music))
    )
    return path


def test_one_command_learns_from_a_chatbots_file(nlu, tmp_path, monkeypatch, capsys):
    shrink_presets(monkeypatch)
    options = ["--task", "intent", "--preset", "small", "--max-steps", 30]
    assert ctxemb("train", nlu, "-o", tmp_path / "out", *options) is None
    doc = spacy.load(tmp_path / "out")("fly to Quito")
    assert max(doc.cats, key=doc.cats.get) == "travel" and labelled(doc.ents) == [("Quito", "city")]
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["dev"]["intents"]["f1"] == 1 and report["word_list"]["labels"]["city"]
    capsys.readouterr()
    assert ctxemb("errors", tmp_path / "out", nlu) is None
    assert "wholly right" in capsys.readouterr().out.lower()


def test_the_slots_are_learned_from_raw_text_too(nlu, monkeypatch):
    shrink_presets(monkeypatch)
    runs, fit = [], trainer.fit

    def spy(config, docs, **settings):
        runs.append({doc.text.strip(): labelled(doc.ents) for doc in docs})
        return fit(config, docs, **settings)

    monkeypatch.setattr(trainer, "fit", spy)
    settings = {"task": "intent", "preset": "small", "max_steps": 30, "quiet": True}
    with pytest.warns(CtxembWarning, match="only a model over a sentence encoder"):
        spacy_ctxemb.train(nlu, dev=nlu, texts=["now go to Oslo"], **settings)
    assert runs[1] == runs[0] | {"now go to Oslo": [("Oslo", "city")]}


def test_a_file_without_slots_gives_a_classifier(nlu, monkeypatch):
    shrink_presets(monkeypatch)
    nlu.write_text(NLU.format(travel="    - fly away\n    - go", music="    - play\n    - sing"))
    nlp = spacy_ctxemb.train(nlu, task="intent", preset="small", max_steps=12, quiet=True)
    assert nlp("play").cats["music"] > 0.5


def test_spacy_train_calibrates_the_classifier_and_saves_both_halves(tmp_path, lm_path):
    (tmp_path / "my.cfg").write_text(make_config("intent", lm=str(lm_path)))
    docs = [example.reference for example in intent_examples(spacy.blank("en"))]
    DocBin(docs=docs).to_disk(data := tmp_path / "data.spacy")
    settings = {"paths.train": str(data), "paths.dev": str(data), "training.max_steps": 4}
    spacy_train(tmp_path / "my.cfg", tmp_path, overrides=settings | {"training.eval_frequency": 4})
    nlp = spacy.load(tmp_path / "model-best")
    assert nlp.get_pipe("ctxemb_intent").intent.calibration.is_fitted
    assert {"utterance_acc", "cats_micro_f", "ents_f"} <= nlp.meta["performance"].keys()
