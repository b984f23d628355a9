"""Docs of two texts, and the classifier for them."""

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc, DocBin

from spacy_ctxemb import CtxembError, pair
from spacy_ctxemb.layers.heads.text_pair import word_matches
from spacy_ctxemb.text.pairs import pair_lengths
from spacy_ctxemb.text.sentences import split_sentences

from ..helpers import DEMO, HEADS, PAIRS, arch, ctxemb, fit, pair_examples, with_head

NLP = spacy.blank("en")


@pytest.fixture(scope="module")
def nlp():
    nlp, examples = with_head("pair")
    fit(nlp, examples, steps=25)
    return nlp


@pytest.mark.parametrize("first, second", [("no stop", "and more"), ("a b ", " c"), ("a\n", "b\n")])
def test_a_pair_keeps_both_texts_with_a_boundary_between(first, second):
    (doc,) = DocBin(docs=[pair(NLP, first, second)]).get_docs(NLP.vocab)
    assert [span.text.strip() for span in doc.spans["pair"]] == [first.strip(), second.strip()]
    assert doc.text.startswith(first) and doc.text.endswith(second)
    assert split_sentences(doc) == [0, doc.spans["pair"][1].start]


@pytest.mark.parametrize(
    "texts, cause",
    [(("", "a"), "first .* empty"), (("a", " \n"), "second .* empty"), (("a", None), "None")],
)
def test_a_pair_needs_two_texts(texts, cause):
    with pytest.raises(CtxembError, match=cause):
        pair(NLP, *texts)


def test_a_word_matches_only_in_the_other_text_of_its_own_pair():
    docs = [pair(NLP, "The cat cat walked", "the cat \n walkers"), pair(NLP, "walked", "a")]
    assert word_matches(docs, pair_lengths(docs)).tolist() == [
        *[[0, 1, 1, 1], [1, 1, 1, 0.5], [1, 1, 1, 0.5], [0, 0, 1, 1]],
        *[[0, 1, 1, 1], [1, 1, 1, 1], [0, 0, 1, 1]],
        *[[0, 0, 0, 0], [0, 0, 0, 0]],
    ]


def test_it_learns_what_neither_text_tells_alone(nlp):
    for *texts, label in PAIRS:
        assert nlp(pair(nlp, *texts)).cats[label] > 0.8


def test_it_is_a_model_for_spacys_own_textcat():
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat", config={"model": {**HEADS["pair"][1], "tok2vec": arch("CharCNN")}})
    fit(nlp, examples := pair_examples(nlp), rate=0.005)
    assert nlp.evaluate(examples)["cats_macro_f"] == 1


def test_a_new_label_leaves_the_others_in_their_order(nlp):
    grown = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    grown.get_pipe("ctxemb_textcat").add_label("third")
    cats = grown(pair(nlp, *PAIRS[0][:2])).cats
    assert max(cats, key=cats.get) == "same" and np.isclose(sum(cats.values()), 1)


def test_plain_text_and_overlong_texts_are_refused(nlp):
    with pytest.raises(CtxembError, match=r"spacy_ctxemb\.pair\(nlp"):
        nlp("Only one text.")
    with pytest.raises(CtxembError, match="5,001 words"):
        nlp(pair(nlp, "word " * 5001, "word"))


@pytest.mark.parametrize("merges", [False, True])
@pytest.mark.parametrize("splits", [False, True])
def test_a_pair_keeps_its_boundary_when_tokens_are_merged_or_split(merges, splits):
    doc = pair(NLP, "Is New York big?", "Itis.")
    with doc.retokenize() as retokenizer:
        if merges:
            retokenizer.merge(doc[1:3])
        if splits:
            retokenizer.split(doc[5], ["It", "is"], [(doc[5], 1), (doc[5], 1)])
    assert pair_lengths([doc]).tolist() == [[5 - merges, 2 + splits]]
    assert [span.text for span in doc.spans["pair"]] == ["Is New York big?", "Itis."]


def test_a_pair_whose_texts_were_merged_into_each_other_is_refused():
    doc = pair(NLP, "Is it big?", "It is.")
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[3:5])
    with pytest.raises(CtxembError, match="Merge tokens only within each text"):
        pair_lengths([doc])


def test_parsed_and_foreign_docs_make_a_pair():
    parsed = Doc(NLP.vocab, ["Hi", "there", "Go"], heads=[0, 0, 2], deps=["ROOT", "dep", "ROOT"])
    doc = pair(NLP, parsed, spacy.blank("de")("noch eins"))
    assert doc.text == "Hi there Go noch eins" and split_sentences(doc) == [0, 2, 3]


def test_commands_for_single_texts_say_so(nlp, tmp_path):
    nlp.to_disk(model := tmp_path / "model")
    for command in (
        ["suggest", model, DEMO / "texts.txt", "-o", tmp_path / "a.jsonl"],
        ["distill", model, DEMO / "texts.txt", "-o", tmp_path / "student", "--config", "small"],
        ["init-config", tmp_path / "a.cfg", "--base", model],
    ):
        assert "reads pairs of texts" in ctxemb(*command)
