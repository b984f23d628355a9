"""The classifier component: balance, calibration, soft targets and new labels."""

import json
import pickle
import random

import pytest
import spacy
from spacy.cli.train import train
from spacy.training import Example
from thinc.api import Adam, fix_random_seed

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.corpora.corpus import make_corpus
from spacy_ctxemb.templates import make_config

from ..helpers import arch, blank_with_vectors, fit


def classifier(exclusive=True, **settings):
    fix_random_seed(0)
    nlp = blank_with_vectors()
    model = arch("TextEnsemble", tok2vec=arch("WordVectors"), widths=[1], filters=8, buckets=997)
    model |= {"exclusive_classes": exclusive, "dropout": 0.0}
    return nlp, nlp.add_pipe("ctxemb_textcat", config={"model": model, **settings})


def labelled(nlp, *pairs):
    return [Example.from_dict(nlp.make_doc(text), {"cats": cats}) for text, cats in pairs]


def best(doc):
    return max(doc.cats, key=doc.cats.get)


@pytest.mark.parametrize("exclusive", [True, False])
def test_balance_gives_a_doubtful_text_to_the_rare_class(exclusive):
    common, rare = {"common": 1, "rare": 0}, {"common": 0, "rare": 1}
    pairs = [("Bob", common)] * 25 + [("cat", common)] * 3 + [("cat", rare)] * 2
    chances = []
    for balance in (False, True):
        nlp, _ = classifier(exclusive, balance=balance)
        fit(nlp, labelled(nlp, *pairs), 50)
        chances.append(nlp("cat").cats["rare"])
        assert nlp("Bob").cats["rare"] < 0.2
    assert chances[0] == pytest.approx(0.4, abs=0.05) and chances[1] > 0.6


@pytest.mark.parametrize("exclusive", [True, False])
def test_soft_targets_are_learned(exclusive):
    nlp, _ = classifier(exclusive, balance=False)
    targets = {"cat": {"a": 0.7, "b": 0.3}, "Oslo": {"a": 0.1, "b": 0.9}}
    fit(nlp, labelled(nlp, *targets.items()), 60)
    for text, cats in targets.items():
        assert nlp(text).cats == pytest.approx(cats, abs=0.03)


def test_a_label_that_a_text_leaves_out_is_unknown():
    nlp, _ = classifier(False)
    pairs = [("cat", {"a": 1, "b": 1}), ("Oslo", {"a": 0, "b": 0}), *[("cat", {"a": 1})] * 5]
    fit(nlp, labelled(nlp, *pairs), 30)
    assert nlp("cat").cats["b"] > 0.8


@pytest.mark.parametrize("exclusive", [True, False])
def test_a_trained_classifier_learns_a_new_label(exclusive, tmp_path):
    nlp, pipe = classifier(exclusive)
    zeros = dict.fromkeys("abc", 0)
    old = labelled(nlp, ("cat", {"a": 1, "b": 0}), ("Oslo", {"a": 0, "b": 1}))
    nlp.initialize(lambda: old)
    optimizer = Adam(0.03)
    for _ in range(15):
        nlp.update(old, sgd=optimizer)
    before, new = nlp("cat").cats, labelled(nlp, ("Bob", zeros | {"c": 1}))
    if exclusive:
        with pytest.raises(CtxembError, match="does not have the label 'c'"):
            nlp.update(new)
    assert (pipe.add_label("c"), pipe.add_label("c")) == (1, 0)
    assert nlp("cat").cats == pytest.approx({**before, "c": 0}, abs=0.12)
    for _ in range(25):
        nlp.update(old + new, sgd=optimizer)
    nlp.to_disk(tmp_path)
    assert list(map(best, spacy.load(tmp_path).pipe(["cat", "Oslo", "Bob"]))) == ["a", "b", "c"]


def test_calibration_is_saved_and_lasts_until_the_next_update():
    nlp, pipe = classifier()
    examples = labelled(nlp, ("cat", {"a": 1}), ("Oslo", {"b": 1}))
    fit(nlp, examples, 20)
    dev = examples * 30 + labelled(nlp, ("cat", {"b": 1}), ("Oslo", {"a": 1})) * 10
    assert nlp.evaluate(dev)["cats_ece"] > 0.2
    pipe.calibrate(dev)
    assert nlp.evaluate(dev)["cats_ece"] < 0.03
    for copy in (pickle.loads(pickle.dumps(nlp)), classifier()[0].from_bytes(nlp.to_bytes())):
        assert copy("cat").cats == pytest.approx(nlp("cat").cats)
    assert nlp("").cats == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.1) and list(nlp.pipe([])) == []
    nlp.update(examples)
    assert not pipe.calibration.is_fitted


def test_a_classifier_that_listens_is_calibrated_through_its_pipeline():
    nlp = blank_with_vectors()
    nlp.add_pipe("tok2vec", config={"model": arch("WordVectors")})
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 6, "upstream": "*"}
    pipe = nlp.add_pipe("ctxemb_textcat", config={"model": arch("TextMean", tok2vec=listener)})
    examples = labelled(nlp, ("cat", {"a": 1}), ("Oslo", {"b": 1}))
    fit(nlp, examples, 15)
    before, dev = nlp("cat").cats["a"], labelled(nlp, ("cat", {"a": 1}), ("Oslo", {"b": 1})) * 10
    with pytest.raises(CtxembError, match="listens to a `tok2vec`"):
        pipe.calibrate(dev)
    pipe.calibrate(dev, nlp)
    assert nlp("cat").cats["a"] > before


@pytest.mark.parametrize(
    "cats, cause",
    [
        ({"a": 1, "b": 1}, "exclusive_classes = false"),
        ({"a": 2, "b": 0}, "not 0 to 1"),
        ({"a": 1}, "needs two labels"),
    ],
)
def test_faulty_gold_values_are_named(cats, cause):
    nlp, _ = classifier()
    with pytest.raises(CtxembError, match=cause):
        fit(nlp, labelled(nlp, ("cat", cats)), 1)


def test_multi_label_data_without_negatives_and_a_foreign_model_are_named():
    nlp, _ = classifier(False)
    with pytest.warns(CtxembWarning, match="only learn to say yes"):
        fit(nlp, labelled(nlp, ("cat", {"a": 1}), ("Oslo", {"b": 1})), 0)
    foreign = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": True}
    with pytest.raises(CtxembError, match="use spaCy's factory"):
        nlp.add_pipe(
            "ctxemb_textcat",
            "other",
            config={"model": foreign | {"ngram_size": 1, "no_output_layer": False}},
        )


@pytest.mark.parametrize("multilabel", [False, True])
def test_spacy_train_saves_a_calibrated_model_that_finds_the_rare_classes(multilabel, tmp_path):
    generator = random.Random(0)
    for part in ("train", "dev"):
        with (tmp_path / f"{part}.jsonl").open("w") as file:
            for label in "a" * 68 + "b" * 9 + "c" * 3:
                words = [*generator.choices(["the", "cat", "met", "in", "Oslo"], k=6), label * 3]
                print(json.dumps({"text": " ".join(words), "labels": [label]}), file=file)
    config = make_config("textcat", embeddings=["lookup"], multilabel=multilabel)
    (tmp_path / "a.cfg").write_text(config)
    paths = {f"paths.{part}": str(tmp_path / f"{part}.jsonl") for part in ("train", "dev")}
    steps = {"training.max_steps": 40, "training.eval_frequency": 40}
    train(tmp_path / "a.cfg", tmp_path, overrides=paths | steps)
    nlp = spacy.load(tmp_path / "model-best")
    assert nlp.pipe_names == ["textcat_multilabel" if multilabel else "textcat"]
    assert nlp.pipeline[0][1].calibration.is_fitted
    scores = nlp.evaluate(make_corpus(paths["paths.dev"], task="textcat")(nlp))
    assert scores["cats_macro_f"] > 0.9
    for key in ("cats_score", "cats_ece"):
        assert nlp.meta["performance"][key] == pytest.approx(scores[key], abs=1e-5)
