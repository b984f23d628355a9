import pytest
import spacy

from spacy_ctxemb import CtxembError, CtxembWarning, pair
from spacy_ctxemb.text.span_groups import judge_answer

from ..helpers import CONTEXT, QUESTIONS, fit, with_head


@pytest.fixture(scope="module")
def nlp():
    nlp, examples = with_head("qa")
    fit(nlp, examples, steps=40, rate=0.01)
    return nlp


def answers(nlp, question, context=CONTEXT):
    doc = nlp(pair(nlp, question, context))
    return list(doc.spans["answer"])


@pytest.mark.parametrize("question", QUESTIONS)
def test_it_learns_each_answer_and_when_there_is_none(nlp, question):
    found = answers(nlp, question)
    assert (found[0].text if found else None) == QUESTIONS[question]


def test_answers_come_best_first_and_lie_apart_in_the_context(nlp):
    found = answers(nlp, question := "Where does Ada live?")
    scores = [span._.ctxemb_score for span in found]
    tokens = [token.i for span in found for token in span]
    assert len(found) == 3 and scores == sorted(scores, reverse=True)
    assert scores[0] > 0.8 and sum(scores) <= 1 + 1e-6
    assert len(set(tokens)) == len(tokens) and min(tokens) >= len(nlp.make_doc(question))


def test_without_unanswerable_examples_it_always_answers():
    nlp, examples = with_head("qa", top=1)
    fit(nlp, examples[:2], steps=1)
    pipe = nlp.get_pipe("ctxemb_qa")
    pipe.model.shims[0].module.none.bias.data += 100
    assert [span.text for span in answers(nlp, "Why?", "Because")] == ["Because"]
    nlp.update(examples[2:])
    assert not answers(nlp, "Why?", "Because")


@pytest.mark.parametrize("repeats", [10, 700])
def test_a_long_context_is_read_in_windows_and_in_pieces(repeats):
    filler = "Nothing  happens here today. "
    nlp, examples = with_head("qa")
    for example in examples[:2]:
        question, answer = (
            example.reference.spans["pair"][0].text,
            example.reference.spans["answer"][0].text,
        )
        for before in (0, 2, 3):
            texts = question, filler * before + CONTEXT + " " + filler * (4 - before)
            examples.append(spacy.training.Example(pair(nlp, *texts), gold := pair(nlp, *texts)))
            start = gold.text.index(answer)
            gold.spans["answer"] = [gold.char_span(start, start + len(answer))]
    fit(nlp, examples[3:], steps=20, rate=0.01)
    context = filler * repeats + CONTEXT + " " + filler * 5
    best = answers(nlp, "When did they meet?", context)[0]
    assert best.text == "1840" and best.doc.text[best.start_char :].startswith("1840. Nothing")


def test_bad_input_is_named(nlp):
    with pytest.raises(CtxembError, match=r'doc\.spans\["pair"\]'):
        nlp("Where does Ada live?")
    with pytest.raises(CtxembError, match="question comes first"):
        nlp(pair(nlp, "word " * 1001, "Who?"))
    fresh, examples = with_head("qa")
    examples[0].reference.spans["answer"] = [examples[0].reference[:1]]
    with pytest.warns(CtxembWarning, match="outside their context"):
        fit(fresh, examples, steps=1)
    with pytest.raises(CtxembError, match="found no answers"):
        with_head("qa")[0].initialize()


@pytest.mark.parametrize(
    "found, golds, match, f1",
    [
        ("the  U.S. Navy!", ["US navy"], 1, 1),
        ("Denver Broncos", ["Panthers", "the Broncos"], 0, 2 / 3),
        ("a cat cat", ["cat dog"], 0, 0.5),
        ("theatre", ["atre"], 0, 0),
        ("北京大学", ["北京"], 0, 2 / 3),
        ("《北京》。", ["北 京"], 1, 1),
        ("2008年", ["2008"], 0, 2 / 3),
        ("とうきょう", ["きょう"], 0, 0.75),
        ("ไทย", ["ไท"], 0, 0.8),
        ("", [], 1, 1),
        ("", ["cat"], 0, 0),
        ("cat", [], 0, 0),
    ],
)
def test_squads_rules(found, golds, match, f1):
    assert judge_answer(found, golds)[::3] == pytest.approx((match, f1))
