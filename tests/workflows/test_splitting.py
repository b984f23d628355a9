from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc
from spacy.vocab import Vocab

from spacy_ctxemb import CtxembError
from spacy_ctxemb.tasks.textcat import TASK
from spacy_ctxemb.workflows.train.splitting import hold_out, k_folds


def texts_with(labels, words=None):
    """A Doc for each string of one-letter labels."""
    vocab = Vocab()
    docs = [Doc(vocab, words=[str(word)]) for word in words or range(len(labels))]
    for doc, own in zip(docs, labels, strict=True):
        doc.cats = dict.fromkeys(own, 1.0)
    return docs


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_label_lies_on_both_sides_and_a_single_one_is_trained_on(seed):
    labels = "a" * 77 + "b" * 20 + "cc" + "d"
    train, dev = hold_out(texts_with(labels), TASK, seed=seed)
    assert Counter(labels[i] for i in dev) == {"a": 15, "b": 4, "c": 1}
    assert sorted(train + dev) == list(range(100))


def test_many_rare_labels_do_not_take_half_of_the_data():
    labels = [[str(number // 2)] for number in range(200)]
    assert len(hold_out(texts_with(labels), TASK)[1]) <= 61


def test_folds_share_out_each_label():
    labels = "a" * 80 + "b" * 15 + "c" * 5
    for _, held in k_folds(texts_with(labels), TASK, 5):
        assert Counter(labels[i] for i in held) == {"a": 16, "b": 3, "c": 1}


def test_copies_of_a_text_stay_together():
    words = [number % 10 for number in range(50)]
    for train, held in k_folds(texts_with("ab" * 25, words), TASK, 3):
        assert not {words[i] for i in train} & {words[i] for i in held}


@given(st.lists(st.tuples(st.sets(st.sampled_from("abcde")), st.integers(0, 9)), min_size=1))
def test_any_corpus_is_divided_whole_and_by_documents(rows):
    labels, documents = zip(*rows, strict=True)
    docs, every = texts_with(labels), list(range(len(rows)))
    splits = [hold_out(docs, TASK, documents=documents)]
    assert {label for i in splits[0][0] for label in labels[i]} == set().union(*labels)
    if len(set(documents)) >= 3:
        splits += (folds := k_folds(docs, TASK, 3, documents=documents))
        assert sorted(i for _, held in folds for i in held) == every
        assert all(held for _, held in folds)
    for train, held in splits:
        assert train and sorted(train + held) == every
        assert not {documents[i] for i in train} & {documents[i] for i in held}


def test_too_many_or_too_few_folds_are_refused():
    with pytest.raises(CtxembError, match="5 folds need 5 different documents, and the data has 3"):
        k_folds(texts_with("aba"), TASK, 5)
    with pytest.raises(CtxembError, match="at least 2"):
        k_folds(texts_with("aba"), TASK, 1)
