"""`train` and `errors` for pairs, questions and coreference."""

import pytest
import spacy
from spacy.tokens import DocBin

import spacy_ctxemb
from spacy_ctxemb.analysis.errors import Answer, Record, analyse_errors, score_records
from spacy_ctxemb.analysis.errors.page import render_page
from spacy_ctxemb.analysis.errors.terminal import render_text
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.tasks import get_task
from spacy_ctxemb.workflows.train.data import LabelledData

from ..helpers import HEADS, fit, with_head

NLP = spacy.blank("en")


@pytest.mark.parametrize("task", ["pair", "qa", "coref"])
def test_one_call_learns_the_task(task, tmp_path):
    docs = HEADS[task][-1](NLP)
    settings = {"preset": "small", "max_steps": 90, "quiet": True}
    nlp = spacy_ctxemb.train(docs, task=task, dev=docs, output=tmp_path / "out", **settings)
    assert nlp.meta["report"]["dev"]["f1"] == nlp.meta["performance"][get_task(task).score] == 1
    assert spacy.load(tmp_path / "out").pipe_names == [get_task(task).component]


@pytest.mark.parametrize(
    "task, shown",
    [
        ("pair", "A cat sleeps. | [A cat sleeps.]   other -> same"),
        ("qa", "Where does Ada live? | Ada Byron"),
        ("coref", "In the wrong cluster: 1"),
    ],
)
def test_errors_finds_the_task_and_agrees_with_the_scorer(task, shown, tmp_path):
    nlp, examples = with_head(task)
    fit(nlp, examples, steps=50, rate=0.01)
    nlp.to_disk(tmp_path / "model")
    gold = examples[0].reference
    if task == "pair":
        gold.cats = {"other": 1.0, "same": 0.0}
    elif task == "qa":
        gold.spans["answer"] = [gold[-2:-1], gold[8:11]]
    else:
        *others, last = gold.spans["coref_clusters_1"]
        gold.spans["coref_clusters_1"] = others
        gold.spans["coref_clusters_2"].append(last)
    DocBin(docs=read_docs(examples, nlp, ReadOptions(task))).to_disk(tmp_path / "gold.spacy")
    report = analyse_errors(tmp_path / "model", tmp_path / "gold.spacy", against_precision="int8")
    expected = nlp.evaluate(examples)["cats_micro_f" if task == "pair" else get_task(task).score]
    assert report.task == task and len(report.mistakes) == 1
    assert report.details.f1 == pytest.approx(expected) and 0.5 < expected < 1
    assert report.comparison.difference == 0
    assert shown in render_text(report) and 'class="wrong"' in render_page(report)


def test_each_question_makes_at_most_one_mistake():
    new, york, both = Answer(0, 3, "answer"), Answer(4, 8, "answer"), Answer(0, 8, "answer")
    cases = [([new, york], [york]), ([new], [both]), ([new], [york]), ([new], []), ([], [new])]
    records = [Record("New York", *map(dict.fromkeys, case)) for case in [*cases, ([], [])]]
    mistakes = [m for record in records for m in get_task("qa").mistakes(0, record)]
    assert [m.kind for m in mistakes] == ["boundary", "label", "missed", "spurious"]
    scores = score_records(records, "qa")
    assert (scores.f1, scores.measures["Exact match"]) == pytest.approx(((2 + 2 / 3) / 6, 2 / 6))


@pytest.mark.parametrize("task, shared", [("pair", 0), ("qa", 1)])
def test_pairs_that_share_a_text_are_held_out_together(task, shared):
    rows = [(f"text {n // 4} word", f"other {n}") for n in range(60)]
    rows = [
        (*texts[:: -1 if shared else 1], "word" if shared else n % 2)
        for n, texts in enumerate(rows)
    ]
    (parts,) = LabelledData.read(get_task(task), rows, NLP, ReadOptions(task)).hold_out(seed=0)
    train, dev = ({doc.spans["pair"][shared].text for doc in part.docs} for part in parts)
    assert dev and train.isdisjoint(dev)
