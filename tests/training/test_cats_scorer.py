"""The scorer of categories against spaCy's, where that is right, and on the cases where not."""

import numpy as np
import pytest
import spacy
from spacy.scorer import Scorer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

from spacy_ctxemb.corpora.corpus import make_corpus
from spacy_ctxemb.training.cats_scorer import score_cats

from ..helpers import arch


def examples_of(*pairs):
    vocab = Vocab()
    examples = [Example(Doc(vocab, words=["x"]), Doc(vocab, words=["x"])) for _ in pairs]
    for example, (found, gold) in zip(examples, pairs, strict=True):
        example.predicted.cats, example.reference.cats = found, gold
    return examples


@pytest.mark.parametrize("multilabel", [False, True])
def test_it_agrees_with_spacy_when_data_and_model_have_the_same_labels(multilabel):
    generator, pairs = np.random.default_rng(0), []
    for _ in range(60):
        scores, gold = generator.integers(9, size=3) / 8, generator.random(3)
        gold = gold > 0.6 if multilabel else gold == gold.max()
        pairs.append([dict(zip("abc", map(float, row), strict=True)) for row in (scores, gold)])
        if multilabel and generator.random() < 0.2:
            del pairs[-1][1]["b"]
    ours = score_cats(examples_of(*pairs), labels="abc", multilabel=multilabel)
    theirs = Scorer.score_cats(examples_of(*pairs), "cats", labels="abc", multi_label=multilabel)
    for key in theirs.keys() - {"cats_score", "cats_score_desc", "cats_f_per_type"}:
        assert ours[key] == pytest.approx(theirs[key]), key
    assert ours["cats_score"] == ours["cats_macro_f"]


NEW_CLASS = [({"a": 0.9, "b": 0.1}, {"a": 0, "b": 0, "new": 1}), ({"a": 0.1, "b": 0.9}, {"b": 1})]
ABSENT_LABEL = [({"a": 0.9, "b": 0.9}, {"a": 1}), ({"a": 0.1, "b": 0.9}, {"a": 0})]


@pytest.mark.parametrize(
    "factory, pairs", [("textcat", NEW_CLASS), ("textcat_multilabel", ABSENT_LABEL)]
)
def test_labels_on_one_side_only_are_not_counted_as_right(factory, pairs):
    nlp = spacy.blank("en")
    model = arch("TextMean", tok2vec=arch("WordLookup"), exclusive_classes=factory == "textcat")
    spacys = nlp.add_pipe(factory, config={"model": model})
    ours = nlp.add_pipe("ctxemb_textcat", config={"model": model})
    scorer = {"@scorers": "spacy-ctxemb.textcat_scorer.v1", "multilabel": factory != "textcat"}
    given_ours = nlp.add_pipe(factory, "other", config={"model": model, "scorer": scorer})
    for pipe in (spacys, given_ours, ours):
        pipe.add_label("a"), pipe.add_label("b")
    assert spacys.score(examples_of(*pairs))["cats_micro_f"] == pytest.approx(1)
    for pipe in (given_ours, ours):
        assert pipe.score(examples_of(*pairs))["cats_micro_f"] == 0.5


def test_texts_without_labels_are_not_scored():
    assert score_cats(examples_of(({"a": 1.0}, {})), labels="a")["cats_score"] is None


def test_the_corpus_reader_drops_the_zeros_of_many_classes(tmp_path):
    labels = [f"class{number:03}" for number in range(120)]
    (path := tmp_path / "a.csv").write_text(
        "text,label\n" + "".join(f"the cat,{x}\n" * 3 for x in labels)
    )
    nlp = spacy.blank("en")
    pipe = nlp.add_pipe("textcat", config={"model": arch("TextMean", tok2vec=arch("WordLookup"))})
    examples = list(make_corpus(path, task="textcat")(nlp))
    assert sum(len(example.reference.cats) for example in examples) < 2 * len(examples)
    nlp.initialize(lambda: examples)
    assert list(pipe.labels) == labels
    nlp.add_pipe("textcat_multilabel")
    assert {len(eg.reference.cats) for eg in make_corpus(path, task="textcat")(nlp)} == {120}
