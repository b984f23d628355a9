import numpy as np
import pytest
import spacy
import torch
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example

from spacy_ctxemb.nn.heads.sentence_network import Scopes, SentenceNetwork
from spacy_ctxemb.training.span_scorers import score_frames

from ..helpers import FRAMES, arch, fit, frame_examples, labelled

MODEL = arch(
    "SentenceNetwork", tok2vec=arch("WordLookup", width=16), filters=32, hidden_size=16, dropout=0.0
)


@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.integers(1, 9), st.integers(0, 8)), min_size=1, max_size=5
    )
)
def test_network_equals_its_formula(scopes):
    network, words = SentenceNetwork(3, ["O", "U-A"], 4, 3, 5, 2, 3), torch.randn(14, 4)
    for table in (network.to_word, network.to_predicate):
        table.data.normal_()
    starts, lengths, offsets = np.array(scopes).T
    predicates, pooled = starts + offsets % lengths, []
    for start, length, p in zip(starts, lengths, predicates, strict=True):
        for i in (sentence := range(start, start + length)):
            terms = [
                words[j]
                + network.to_word[np.clip(j - i, -2, 2) + 2]
                + network.to_predicate[np.clip(j - p, -3, 3) + 3]
                for j in sentence
            ]
            pooled.append(torch.stack(terms).amax(0))
    expected = network.head(network.hidden(torch.stack(pooled)).relu())
    found = network(words, Scopes(starts, lengths, predicates))
    torch.testing.assert_close(found, expected)
    tables = [network.to_word, network.to_predicate]
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), tables) for x in (found, expected)))


@pytest.fixture(scope="module")
def nlp():
    torch.manual_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb_srl", config={"model": MODEL})
    fit(nlp, frame_examples(nlp), steps=60)
    return nlp


def frames(doc):
    return [(frame.predicate.text, labelled(frame.arguments)) for frame in doc._.ctxemb_frames]


def test_it_learns_spans_and_finds_predicates_without_a_tagger(nlp):
    examples = frame_examples(nlp)
    assert nlp.evaluate(examples)["srl_f"] == 1
    assert [frames(doc) for doc in nlp.pipe(FRAMES)] == [frames(eg.reference) for eg in examples]


def test_the_users_predicates_come_first_and_then_the_verbs(nlp):
    doc = nlp.make_doc("Ada wants to sell the old house")
    for token in doc:
        token.pos_ = "VERB" if token.text == "wants" else "X"
    assert [predicate for predicate, _ in frames(nlp(doc))] == ["wants"]
    doc.spans["srl"] = [doc[3:4]]
    assert frames(nlp(doc)) == [("sell", [("Ada", "A0"), ("the old house", "A1")])]
    doc.spans["srl"] = []
    assert frames(nlp(doc)) == []


def test_frames_survive_docbin_and_joining(nlp):
    docs = list(nlp.pipe(FRAMES))
    restored = list(DocBin().from_bytes(DocBin(docs=docs).to_bytes()).get_docs(nlp.vocab))
    assert list(map(frames, restored)) == list(map(frames, docs))
    assert frames(Doc.from_docs(restored)) == [frame for doc in docs for frame in frames(doc)]


def test_words_are_convolved_once_and_roles_stay_in_their_sentence(nlp, monkeypatch):
    rows, convolve = [], SentenceNetwork.convolve
    monkeypatch.setattr(
        SentenceNetwork, "convolve", lambda s, x, n: rows.append(len(x)) or convolve(s, x, n)
    )
    doc = nlp("\n\n".join(FRAMES))
    assert rows == [sum(not token.is_space for token in doc)]
    assert frames(doc) == [frame for text in FRAMES for frame in frames(nlp(text))]


def test_scorer_ties_an_argument_to_its_predicate():
    vocab = spacy.blank("en").vocab
    found, gold = (Doc(vocab, words=list("abcd")) for _ in range(2))
    gold.spans["srl"] = [
        Span(gold, i, i + 1, x) for i, x in [(1, "V"), (0, "A0"), (2, "V"), (3, "A1")]
    ]
    found.spans["srl"] = [
        Span(found, i, i + 1, x) for i, x in [(1, "V"), (0, "A0"), (3, "A1"), (2, "A2")]
    ]
    scores = score_frames([Example(found, gold), Example(found, Doc(vocab, words=list("abcd")))])
    assert (scores["srl_p"], scores["srl_r"]) == pytest.approx((1 / 3, 1 / 2))
    assert scores["srl_per_type"]["A1"]["f"] == 0


def test_a_head_word_that_the_tokenizer_splits_is_learned():
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb_srl", config={"model": MODEL})
    gold = Doc(nlp.vocab, words=["Co-workers", "left"])
    gold.spans["srl"] = [Span(gold, 1, 2, "V"), Span(gold, 0, 1, "A0")]
    fit(nlp, [Example(nlp.make_doc(gold.text), gold)])
    assert frames(nlp(gold.text)) == [("left", [("workers", "A0")])]
