import pytest
import spacy
from spacy.training import Example

import spacy_ctxemb
from spacy_ctxemb import CtxembError
from spacy_ctxemb.workflows.train import updating

from ..helpers import arch, ctxemb, fit, labelled
from ..pipeline.test_few_labels import classifier, examples_of, recall, texts_of
from .corpora import entity_records, shrink_presets, topic_records

TEXT = "Eve was in Rome on Monday at noon"
FOUND = [("Eve", "PER"), ("Rome", "LOC"), ("Monday", "DAY")]


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    shrink_presets(monkeypatch)


def train(data, **settings):
    usual = {"preset": "small", "max_steps": 24, "lang": "en", "quiet": True}
    return spacy_ctxemb.train(data, **usual | settings)


def best(nlp, *words):
    return [max(cats, key=cats.get) for cats in (nlp(f"the {w} of day 1").cats for w in words)]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A tagger for people and places."""
    folder = tmp_path_factory.mktemp("old")
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink_presets(monkeypatch)
        train(entity_records(30, ["PER", "LOC"]), output=folder)
    return folder


def test_a_label_is_added_from_data_that_has_no_other(old):
    nlp = train(entity_records(30, ["DAY"], seed=1), from_pipeline=old)
    assert labelled(nlp(TEXT).ents) == FOUND
    report = nlp.meta["report"]
    assert (report["added_labels"], report["filled_labels"]) == (["DAY"], ["LOC", "PER"])
    assert report["dev"]["f1"] == 1 and len(report["dev"]["labels"]) == 3


def test_one_stray_example_of_an_old_label_does_not_make_the_rest_negatives(old):
    nlp = train([*entity_records(30, ["DAY"], seed=1), *entity_records(1)], from_pipeline=old)
    assert labelled(nlp(TEXT).ents) == FOUND
    assert nlp.meta["report"]["filled_labels"] == ["LOC", "PER"]


def test_the_same_holds_for_a_multilabel_classifier():
    old = train(topic_records(40), task="textcat", multilabel=True)
    records = [
        {"text": record["text"], "labels": ["music"] if record["label"] == "music" else []}
        for record in topic_records(60, ["food", "sport", "music"])
    ]
    records += [{"text": "bread", "labels": ["food"]}, {"text": "a match", "labels": ["sport"]}]
    nlp = train(records, task="textcat", from_pipeline=old)
    for word, label in [("soup", "food"), ("goal", "sport"), ("song", "music")]:
        assert nlp(f"the {word} of day 1").cats[label] > 0.5


def test_without_the_old_models_labels_they_would_be_forgotten(old, monkeypatch):
    monkeypatch.setattr(updating, "_fill_tags", lambda *_: None)
    nlp = train(entity_records(30, ["DAY"], seed=1), from_pipeline=old, folds=2)
    assert labelled(nlp(TEXT).ents) == [("Monday", "DAY")]


def test_the_data_overrules_the_old_model_on_the_labels_that_it_has(old):
    records = [
        (text, {"entities": [span for span in own["entities"] if text[span[0]] != "R"]})
        for text, own in entity_records(30, ["LOC"], seed=1)
    ]
    nlp = train(records, from_pipeline=spacy.load(old))
    assert labelled(nlp(TEXT).ents) == [("Eve", "PER")]
    assert labelled(nlp(TEXT.replace("Rome", "Oslo")).ents) == [("Eve", "PER"), ("Oslo", "LOC")]


@pytest.mark.parametrize("strays", [0, 1])
def test_an_ensemble_refuses_data_that_would_make_it_forget_a_class(strays):
    old = train(topic_records(10), task="textcat", max_steps=2)
    records = topic_records(30, ["music"]) + topic_records(2 * strays)
    with pytest.raises(CtxembError, match="few or no texts of the classes food, sport"):
        train(records, task="textcat", from_pipeline=old)
    with pytest.raises(CtxembError, match="pass --task textcat"):
        train(entity_records(5), from_pipeline=old)


@pytest.mark.parametrize("old_texts", [0, 1, 8])
def test_prototypes_gain_a_class_and_keep_those_that_the_data_lacks(old_texts):
    old, pipe = classifier()
    fit(old, examples_of(old, 10, ["food", "sport"]), 10, rate=0.002)
    pipe.calibrate(examples_of(old, 20, ["food", "sport"], seed=1))
    sizes = {"music": 30, "food": old_texts, "sport": old_texts}
    records = [{"text": text, "label": x} for x, n in sizes.items() for text in texts_of(x, n, 2)]
    nlp = train(records, task="textcat", from_pipeline=old, max_steps=4)
    assert min(recall(nlp, topic) for topic in sizes) > 0.9
    assert nlp("weather1 weather2 weather3")._.ctxemb_label is None


def test_a_multilabel_classifier_gains_a_label_from_answers_to_that_label_alone():
    old = train(topic_records(40), task="textcat", multilabel=True)
    records = [
        {"text": record["text"], "cats": {"music": record["label"] == "music"}}
        for record in topic_records(60, ["food", "sport", "music"])
    ]
    nlp = train(records, task="textcat", from_pipeline=old)
    for word, label in [("soup", "food"), ("goal", "sport"), ("song", "music")]:
        assert nlp(f"the {word} of day 1").cats[label] > 0.5
    assert nlp("the soup of day 1").cats["sport"] < 0.5 > nlp("the soup of day 1").cats["music"]


def test_a_model_that_spacys_textcat_trained_gains_a_class():
    old = spacy.blank("en")
    old.add_pipe("textcat", config={"model": arch("TextCNN", tok2vec=arch("WordLookup"))})
    golds = [(r["text"], {"food": 0, "sport": 0, r["label"]: 1}) for r in topic_records(10)]
    fit(old, [Example.from_dict(old.make_doc(text), {"cats": cats}) for text, cats in golds], 3)
    nlp = train(topic_records(45, ["food", "sport", "music"]), task="textcat", from_pipeline=old)
    assert best(nlp, "soup", "goal", "song") == ["food", "sport", "music"]


def test_the_old_pipeline_is_never_replaced_or_given_a_word_list(old, tmp_path):
    assert "would delete" in ctxemb("train", tmp_path, "--from", old, "-o", old, "--force")
    with pytest.raises(CtxembError, match="trained without a word list"):
        train(entity_records(5), from_pipeline=old, patterns=[("Oslo", "LOC")])
