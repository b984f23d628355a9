"""Training with a word list, with labelled data and without."""

import random

import pytest
import spacy

import spacy_ctxemb
from spacy_ctxemb import CtxembError
from spacy_ctxemb.pipeline.word_lists import blend
from spacy_ctxemb.workflows.train import trainer, weak_labels

from ..helpers import intent_examples, labelled
from .corpora import shrink_presets

NAMES = [f"zy{number}" for number in range(100, 400)]


def records_of(names, drugs):
    return [(f"take {n} now", {"entities": [(5, 10, "DRUG")] * (n in drugs)}) for n in names]


def test_a_model_that_has_learned_nothing_does_not_spoil_a_good_list(monkeypatch, tmp_path, capsys):
    shrink_presets(monkeypatch, attr="SHAPE")
    drugs = set(random.Random(0).sample(NAMES, 150))
    records = records_of(NAMES[:100], drugs)
    spacy_ctxemb.train(records, patterns={"DRUG": drugs}, max_steps=1, output=tmp_path / "out")
    assert "The word list alone has F1 100.00" in capsys.readouterr().out
    nlp = spacy.load(tmp_path / "out")
    assert nlp.meta["report"]["dev"]["f1"] == nlp.meta["report"]["word_list"]["f1"] == 1
    for name in NAMES[100:120]:
        assert labelled(nlp(f"take {name} now").ents) == [(name, "DRUG")] * (name in drugs)
    spacy_ctxemb.set_patterns(nlp, {"DRUG": ["Milk Thistle"]})
    assert nlp("take Milk Thistle").ents and not nlp("Eggs\nMilk\nThistle\nRice").ents


@pytest.mark.parametrize("listed", [[*NAMES[::10], "take"], NAMES[:100]], ids=["poor", "own names"])
def test_a_list_does_not_hold_back_a_good_model(monkeypatch, listed):
    shrink_presets(monkeypatch, attr="SHAPE")
    records = records_of(NAMES[:100], NAMES)
    nlp = spacy_ctxemb.train(records, patterns={"DRUG": listed}, max_steps=40, quiet=True)
    assert labelled(nlp("take zy901 now").ents) == [("zy901", "DRUG")]
    assert nlp.meta["report"]["word_list"]["f1"] < 0.5 < nlp.meta["report"]["dev"]["f1"]


def test_the_list_counts_only_for_its_own_labels_and_the_likelier_span_wins():
    found = {(0, 2, "A"): 0.8, (3, 4, "A"): 0.5, (5, 6, "B"): 0.6}
    mixed = blend(found, [(1, 2, "A"), (3, 4, "A")], {"A"}, 0.5)
    assert mixed == {(1, 2, "A"): 0.5, (3, 4, "A"): 0.75, (5, 6, "B"): 0.6}


def test_a_list_and_raw_text_give_a_tagger_of_the_names_that_it_lacks(monkeypatch, tmp_path):
    shrink_presets(monkeypatch, attr="SHAPE")
    texts = [f"take {name} now. It costs {number}." for number, name in enumerate(NAMES[:60])]
    listed = {"DRUG": NAMES[:60:3], "CITY": ["Oslo"]}
    settings = {"patterns": listed, "max_steps": 40, "quiet": True}
    spacy_ctxemb.train(texts=texts, output=tmp_path / "out", **settings)
    nlp = spacy.load(tmp_path / "out")
    found = nlp("take zy901 now. take Oslo now. It costs 5.").ents
    assert labelled(found) == [("zy901", "DRUG"), ("Oslo", "CITY")]
    assert nlp.meta["report"]["dev"] is None
    with pytest.raises(CtxembError, match="has 2 clear matches"):
        spacy_ctxemb.train(texts=texts[:4], **settings)


def test_raw_text_beside_labelled_data_is_labelled_by_a_first_model(monkeypatch):
    shrink_presets(monkeypatch, attr="SHAPE")
    runs, fit = [], trainer.fit

    def spy(config, docs, **settings):
        runs.append({doc.text.strip(): labelled(doc.ents) for doc in docs})
        return fit(config, docs, **settings)

    monkeypatch.setattr(trainer, "fit", spy)
    records, texts = records_of(NAMES[:9], NAMES), ["take zy901 now", "take zy100 now"]
    spacy_ctxemb.train(records, dev=records, texts=texts, max_steps=30, quiet=True)
    assert runs[1] == runs[0] | {"take zy901 now": [("zy901", "DRUG")]}


@pytest.mark.filterwarnings("ignore:The raw text is not used")
def test_a_raw_sentence_that_is_all_in_doubt_does_not_stop_an_intent_model(monkeypatch):
    shrink_presets(monkeypatch)
    monkeypatch.setattr(weak_labels, "_spans_of", lambda *_: [{(0, 1, "city"): 0.2}])
    docs = [example.reference for example in intent_examples(spacy.blank("en"))]
    nlp = spacy_ctxemb.train(
        docs, task="intent", dev=docs, texts=["Rome"], preset="small", max_steps=1
    )
    assert set(nlp("Rome").cats) == {"music", "travel"}
