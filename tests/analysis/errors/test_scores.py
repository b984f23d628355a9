"""The scores against scikit-learn's, and the pairing of mistakes against a plain search."""

import random
import sys
import tracemalloc
from dataclasses import asdict, replace
from html.parser import HTMLParser

import pytest
import spacy
from scipy import stats
from sklearn import metrics
from spacy.language import Language
from spacy.tokens import Doc, Span

from spacy_ctxemb.analysis.errors import (
    Answer,
    Record,
    intervals,
    predict_records,
    render_records,
    render_scores,
    score_pipeline,
    score_records,
    seen_names,
)
from spacy_ctxemb.tasks.mistakes import pair_mistakes

from ...helpers import frame_examples


def classified(gold, found, confidence=None):
    return [
        Record("x", {Answer(0, 1, g): None}, {Answer(0, 1, f): confidence})
        for g, f in zip(gold, found, strict=True)
    ]


def test_scores_equal_scikit_learns():
    generator = random.Random(0)
    gold, found = generator.choices("abc", [8, 3, 1], k=200), generator.choices("abd", k=200)
    scores = score_records(classified(gold, found), "textcat")
    assert scores.f1 == pytest.approx(metrics.accuracy_score(gold, found))
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(gold, found, average="macro"))
    expected = metrics.precision_recall_fscore_support(gold, found, zero_division=0)
    for label, row in zip("abcd", zip(*expected, strict=True), strict=True):
        own = scores.labels[label]
        assert (own.precision, own.recall, own.f1, own.gold) == pytest.approx(row)
    half_width = 1.96 * (scores.f1 * (1 - scores.f1) / 200) ** 0.5
    assert scores.interval == pytest.approx(
        (scores.f1 - half_width, scores.f1 + half_width), abs=0.01
    )
    assert scores.macro_interval[0] < scores.macro_f1 < scores.macro_interval[1]


def test_a_model_that_always_gives_the_commonest_class_is_shown_up():
    scores = score_records(classified("a" * 83 + "b" * 13 + "\x1b" * 4, "a" * 100, 0.93), "textcat")
    lines = render_scores(scores).splitlines()
    assert lines[0].startswith("Accuracy 83.00 on 100 texts, 95% interval")
    assert lines[1].startswith("Macro-F1 30.24")
    assert lines[2] == "Majority baseline, always a: Accuracy 83.00, macro-F1 30.24"
    assert lines[3] == "Expected calibration error 10.00"
    assert lines[-2].split() == ["b", "0.00", "0.00", "0.00", "13"] and "\x1b" not in lines[-1]


def test_a_classifier_that_declines_is_also_scored_on_what_it_answers():
    records = classified("aaaab", "aaaba")
    records = [replace(record, is_answered=i < 4) for i, record in enumerate(records)]
    scores = score_records(records, "textcat")
    assert (scores.f1, scores.answered_share, scores.answered.value) == (0.6, 0.8, 0.75)
    assert "Answers 80.00% of the texts, with accuracy 75.00 on 4" in render_scores(scores)


@Language.component("many_classes")
def many_classes(doc):
    doc.cats = dict.fromkeys(range(500), 0.0) | {"a": 1.0}
    return doc


def test_the_memory_of_scoring_is_not_texts_times_classes():
    nlp = spacy.blank("en")
    nlp.add_pipe("many_classes")
    nlp.batch_size = 10
    docs = [nlp.make_doc("text") for _ in range(1000)]
    for doc in docs:
        doc.cats = {"a": 1.0}
    tracemalloc.start()
    try:
        records = predict_records(nlp, docs, "textcat")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert all(record.is_right for record in records) and peak < 1000 * 500 * 8


def test_no_data_and_one_text_have_no_interval():
    assert score_pipeline(spacy.blank("en"), [], "ner").labels == {}
    assert "interval" not in render_scores(score_records(classified("a", "a"), "textcat"))


def test_the_interval_of_a_few_examples_is_the_exact_binomial_one():
    for right in (0, 1, 7, 8):
        scores = score_records(classified("a" * 8, "a" * right + "b" * (8 - right)), "textcat")
        exact = stats.binomtest(right, 8).proportion_ci()
        assert scores.interval == pytest.approx(tuple(exact), abs=0.02)
        assert scores.macro_interval[1] - scores.macro_interval[0] > 0.3


@pytest.mark.parametrize("trials", [1, 2.5, 30, 1e6])
def test_the_quantiles_are_those_of_scipy(trials):
    for share in (0.001, 0.3, 0.98):
        right, wrong = share * trials, (1 - share) * trials
        expected = stats.beta.ppf(0.025, right, wrong + 1), stats.beta.ppf(0.975, right + 1, wrong)
        assert intervals.exact_interval(share, trials) == pytest.approx(expected, abs=2e-5)
    assert intervals._squared_t(trials) == pytest.approx(stats.t.ppf(0.975, trials) ** 2, rel=1e-4)


@pytest.mark.parametrize(("texts", "recall"), [(4, 0.5), (6, 0.95), (40, 0.9)])
def test_intervals_cover_the_truth_when_mistakes_come_together(monkeypatch, texts, recall):
    monkeypatch.setattr(intervals, "_RESAMPLES", 40)
    generator, truth, covered = random.Random(0), 2 * recall / (1 + recall), 0
    for _ in range(100):
        records = []
        for _ in range(texts):
            gold = {Answer(i, i + 1, "A"): None for i in range(generator.randint(1, 4))}
            records.append(Record("abcd", gold, gold if generator.random() < recall else {}))
        low, high = score_records(records, "ner").interval
        covered += low <= truth <= high
    assert covered >= 92


def test_unseen_names_are_scored_apart_and_no_word_is_kept():
    vocab = spacy.blank("en").vocab
    trained = Doc(vocab, ["ZOE\u0308", "-", "Ann", "Oslo"], ents=["B-PER", "I-PER", "I-PER", "O"])
    seen = seen_names([trained], "ner")
    known, new, missed = Answer(0, 7, "PER"), Answer(8, 12, "LOC"), Answer(13, 16, "PER")
    record = Record("Zoë-Ann Oslo Bob", dict.fromkeys([known, new, missed]), {known: 1, new: 1})
    scores = score_records([record] * 3, "ner", seen=seen)
    unseen = scores.unseen
    assert (scores.f1, unseen.precision, unseen.recall, unseen.gold) == (0.8, 1, 0.5, 6)
    assert render_scores(scores).splitlines()[1].startswith("On unseen names, 6 of 9: F1 66.67 (")
    assert not any(word in str(asdict(scores)).lower() for word in ("zo", "oslo", "bob"))
    folds = [replace(record, seen=seen), replace(record, seen=set())]
    assert score_records(folds, "ner").unseen.gold == 5
    assert score_records([record], "ner").unseen is None
    assert score_records(classified("ab", "ab"), "textcat", seen=seen).unseen is None


@Language.component("first_word_answers")
def first_word_answers(doc):
    predicates = list(doc.spans.get("srl", ()))
    doc.spans["srl"] = [span for p in predicates for span in (p, Span(doc, 0, 1, "A0"))]
    doc.spans["sc"] = [Span(doc, 0, 1, "A"), Span(doc, 0, 2, "B")]
    return doc


def test_roles_and_nested_spans():
    nlp = spacy.blank("en")
    nlp.add_pipe("first_word_answers")
    docs = [example.reference for example in frame_examples(nlp)]
    roles = score_pipeline(nlp, docs, "srl")
    assert (roles.precision, roles.recall, roles.baseline) == (2 / 3, 2 / 6, None)
    assert "A1 of sell" in render_records(predict_records(nlp, docs, "srl"), "srl", title="")
    docs[0].spans["sc"] = [Span(docs[0], 0, 2, "B"), Span(docs[0], 1, 2, "A")]
    spans = score_pipeline(nlp, docs[:1], "spancat")
    assert {label: score.f1 for label, score in spans.labels.items()} == {"A": 0, "B": 1}


def test_mistakes_are_paired_as_a_plain_search_pairs_them():
    generator = random.Random(0)

    def answers():
        starts = generator.choices(range(12), k=6)
        return {
            Answer(s, s + generator.randint(1, 4), generator.choice("AB")): None for s in starts
        }

    for _ in range(200):
        gold, found, expected = answers(), answers(), set()
        lost, wrong = sorted(gold.keys() - found.keys()), sorted(found.keys() - gold.keys())
        for kind in ("label", "boundary"):
            for f in list(wrong):
                near = [g for g in lost if g.start < f.end and f.start < g.end]
                for g in [g for g in near if kind == "boundary" or g[:2] == f[:2]][:1]:
                    lost.remove(g), wrong.remove(f), expected.add((kind, g, f))
        expected |= {("missed", g, None) for g in lost} | {("spurious", None, f) for f in wrong}
        assert {(m.kind, m.gold, m.found) for m in pair_mistakes(0, gold, found)} == expected


def test_the_work_of_pairing_follows_the_length_of_a_doc():
    def calls(count):
        gold, found = ({Answer(i, i + 1, "A"): None for i in range(k, count, 2)} for k in (0, 1))
        events, earlier = [], sys.gettrace()

        def trace(frame, event, argument):
            events.append(event)
            return trace

        sys.settrace(trace)
        try:
            assert len(list(pair_mistakes(0, gold, found))) == count
        finally:
            sys.settrace(earlier)
        return len(events)

    assert calls(400) < 2.1 * calls(200)


def test_a_page_of_records_keeps_their_order_and_text():
    long = "filler " * 1000 + "<b>Oslo</b> end"
    records = [
        Record(long, {Answer(7003, 7007, "<i>"): None}, {}, "<u>first"),
        Record("New York", {Answer(0, 8, "A"): None, Answer(4, 8, "B"): None}, {}, "second"),
    ]
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(render_records(records, "spancat", title="<script>"))
    shown = "".join(texts)
    assert not tags & {"script", "i", "u"} and shown.count("filler") < 40
    places = [shown.index(t) for t in ("<b>Oslo <i></b>", "<u>first", "New York A, B", "second")]
    assert places == sorted(places)
