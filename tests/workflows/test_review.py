import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from spacy_ctxemb.analysis.errors import Answer, Record
from spacy_ctxemb.layers.embed.sentence_cache import SentenceCache
from spacy_ctxemb.templates.plan import Plan
from spacy_ctxemb.workflows import review as workflow
from spacy_ctxemb.workflows.labels import suspicion
from spacy_ctxemb.workflows.labels.findings import render_summary
from spacy_ctxemb.workflows.labels.suspicion import Decisions, find_conflicts, suspicions

from ..helpers import ctxemb

PEOPLE, PLACES = ["Ada", "Bob", "Eve", "Tom"], ["Oslo", "Rome", "Lima", "Kyiv"]
VERBS = ["left", "likes", "saw", "visited"]
SENTENCES = [(who, verb, where) for who in PEOPLE for verb in VERBS for where in PLACES]
SHORT = {"preset": "small", "folds": 2, "max_steps": 25}


@pytest.fixture(autouse=True)
def tiny_models(monkeypatch, lm_path):
    """A tiny, random language model stands for the bundled one, with a table of words beside it."""
    text, tiny = Plan.text, {"embeddings": ["flair", "lookup"], "lm": [str(lm_path)]}
    monkeypatch.setattr(Plan, "text", lambda plan: text(replace(plan, **tiny)))


def columns(tags, faults):
    rows = [zip(words, faults.get(i, tags), strict=True) for i, words in enumerate(SENTENCES)]
    return "".join("".join(f"{word} {tag}\n" for word, tag in own) + "\n" for own in rows)


def flags(settings):
    return [
        part for key, value in settings.items() for part in (f"--{key.replace('_', '-')}", value)
    ]


def test_wrong_missed_and_misspelt_entities_come_first(tmp_path, capsys):
    faults = {5: ["B-LOC", "O", "B-LOC"], 22: ["B-PER", "O", "O"], 47: ["B-PRE", "O", "B-LOC"]}
    (data := tmp_path / "train.conll").write_text(columns(["B-PER", "O", "B-LOC"], faults))
    output, page = tmp_path / "review.jsonl", tmp_path / "review.html"
    assert ctxemb("review", data, "-o", output, "--html", page, *flags(SHORT)) is None
    lines = list(map(json.loads, output.read_text().splitlines()))
    scores = [line["suspicion"] for line in lines]
    assert len(lines) == len(SENTENCES) and scores == sorted(scores, reverse=True)
    assert {line["line"] for line in lines[:3]} == {4 * number + 1 for number in faults}
    missed = next(line for line in lines if line["line"] == 4 * 22 + 1)
    assert missed["text"].split() == ["Bob", "likes", "Lima"] and missed["file"] == str(data)
    assert missed["gold"] == [{"start": 0, "end": 3, "text": "Bob", "label": "PER"}]
    assert missed["suggested"][1] == {"start": 10, "end": 14, "text": "Lima", "label": "LOC"}
    assert "gold nothing; suggested Lima (LOC)" in capsys.readouterr().out
    assert "Suggested" in page.read_text() and "train.conll, line 89" in page.read_text()


def test_a_wrong_tag_comes_first_and_each_text_is_embedded_once(tmp_path, monkeypatch):
    embedded, embed = Counter(), SentenceCache.embed

    def counting(cache, sentences, compute):
        is_shared = cache.max_bytes > 0  # Initialisation measures a sample without the cache.
        return embed(cache, sentences, lambda new: embedded.update(new * is_shared) or compute(new))

    monkeypatch.setattr(SentenceCache, "embed", counting)
    (data := tmp_path / "train.conll").write_text(columns(["N", "V", "P"], {9: ["N", "N", "P"]}))
    workflow.review(data, task="pos", output=(output := tmp_path / "out.jsonl"), **SHORT)
    first = json.loads(output.read_text().splitlines()[0])
    assert first["gold"] == [{"start": 4, "end": 7, "text": "saw", "label": "N"}]
    assert first["suggested"] == [{"start": 4, "end": 7, "text": "saw", "label": "V"}]
    assert embedded == Counter(SENTENCES)


@pytest.mark.parametrize("multilabel", [False, True])
def test_classes_in_memory_with_a_wrong_label_and_a_conflict(multilabel, tmp_path):
    def record(words, mood):
        labels = [mood, "ada"] if multilabel and words[0] == "Ada" else [mood]
        return {"text": " ".join(words), "labels": labels}

    data = [record(words, "warm" if words[1] in VERBS[1::2] else "cold") for words in SENTENCES]
    data[20] = record(SENTENCES[20], "cold")
    data += [record(["<b>Tom\x1b[2J", "sings"], mood) for mood in ("warm", "cold", "warm")]
    found = workflow.review(data, task="textcat", html=(page := tmp_path / "page.html"), **SHORT)
    assert {20, 65} <= {finding.position for finding in found.findings[:4]}
    (wrong,) = [finding.record for finding in found.findings if finding.position == 20]
    assert [answer.label for answer in wrong.found] == ["warm"]
    listed = {f.position: [origin.line for origin in f.conflicts] for f in found.findings}
    assert {at: lines for at, lines in listed.items() if lines} == {64: [66], 65: [65], 66: [66]}
    assert len(found.conflicts) == 1
    assert "<b>Tom" not in page.read_text() and "\x1b" not in render_summary(found)


def test_copies_conflict_only_where_their_labels_differ():
    def record(text, *spans):
        return Record(text, {Answer(*span): None for span in spans}, {})

    records = [
        record("Hi, Bob", (4, 7, "PER")),
        record("hi , bob", (5, 8, "PER")),
        record("Hi, Bob"),
        record("Hi, Eve"),
        record("Hi, Eve"),
    ]
    assert find_conflicts(dict(enumerate(records))) == [[[0, 1], [2]]]


def test_a_missing_label_is_not_suspect():
    probabilities = np.array([[0.99, 0.01], [0.01, 0.99]])
    golds = {"right": [0, 1], "missing": [0, -1], "none": [-1, -1], "wrong": [0, 0]}
    found = suspicions([Decisions(probabilities, np.array(gold)) for gold in golds.values()])
    right, missing, none, wrong = found
    assert 0 == none < missing <= right < 0.1 and wrong > 0.5


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--task", "srl"], "is for --task ner, chunk, pos and textcat"),
        (["--folds", 100], "100 folds need 100"),
        (["--preset", "huge"], "one of small"),
        (["--html", "out.jsonl"], "Name two files"),
        (["--html", "train.conll", "--force"], "would delete"),
        (["--html", "notes.txt"], "exists already"),
    ],
)
def test_refusals_come_before_training(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(suspicion, "fit", None)
    (tmp_path / "train.conll").write_text(columns(["B-PER", "O", "B-LOC"], {}))
    (tmp_path / "notes.txt").write_text("Mine.")
    assert cause in ctxemb(
        "review", "train.conll", "-o", "out.jsonl", "--preset", "small", *options
    )
    assert not (tmp_path / "out.jsonl").exists()
