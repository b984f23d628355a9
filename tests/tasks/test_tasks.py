import json
import sys
from types import SimpleNamespace

import pytest

import spacy_ctxemb
from spacy_ctxemb import CtxembError, tasks
from spacy_ctxemb.analysis.errors import Answer, analyse_errors
from spacy_ctxemb.corpora.annotations import ENTITIES
from spacy_ctxemb.tasks.task import Task
from spacy_ctxemb.tasks.tuning import Recipe, Tuning
from spacy_ctxemb.templates import make_config

from ..workflows.corpora import entity_records, shrink_presets


class Mentions(Task):
    """Only what a task must give, and a preset. A span is right whatever its label."""

    name, annotation, score = "mentions", ENTITIES, "ents_f"
    factories, component, template = ("ctxemb_tagger",), "finder", "tagger"
    recipe = Recipe(60)
    balanced = Tuning(Recipe(90))

    def settings(self, *, beside_entities):
        return {"target": "ents", "threshold": 0.5}

    def gold(self, doc):
        return {Answer(span.start_char, span.end_char, "mention"): None for span in doc.ents}


def test_a_new_task_is_one_file_and_one_row(monkeypatch, tmp_path):
    monkeypatch.setitem(
        sys.modules, "spacy_ctxemb.tasks.mentions", SimpleNamespace(TASK=Mentions())
    )
    monkeypatch.setattr(tasks, "TASKS", (*tasks.TASKS, "mentions"))
    assert "max_steps = 90" in make_config("mentions", preset="balanced")
    shrink_presets(monkeypatch)
    settings = {"preset": "small", "lang": "en", "max_steps": 24, "output": tmp_path / "out"}
    nlp = spacy_ctxemb.train(entity_records(20), task="mentions", quiet=True, **settings)
    assert nlp.pipe_names == ["finder"] and list(nlp.meta["report"]["dev"]["labels"]) == ["mention"]
    (data := tmp_path / "a.conll").write_text("Eve B-X\nwas O\nin O\nRome B-Y\n")
    assert analyse_errors(tmp_path / "out", data, task="mentions").scores == (1, 1, 1)


def test_a_task_without_confidences_is_scored_as_it_predicts(monkeypatch, tmp_path):
    monkeypatch.setitem(
        sys.modules, "spacy_ctxemb.tasks.mentions", SimpleNamespace(TASK=Mentions())
    )
    monkeypatch.setattr(tasks, "TASKS", (*tasks.TASKS, "mentions"))
    shrink_presets(monkeypatch)
    (dev := tmp_path / "dev.jsonl").write_text("\n".join(map(json.dumps, entity_records(12))))
    settings = {"preset": "small", "lang": "en", "max_steps": 6, "output": tmp_path / "out"}
    nlp = spacy_ctxemb.train(entity_records(20), dev=dev, task="mentions", quiet=True, **settings)
    scores = analyse_errors(tmp_path / "out", dev, task="mentions").scores
    assert nlp.meta["report"]["dev"]["f1"] == pytest.approx(scores[2])


@pytest.mark.parametrize(
    ("block", "name"),
    [
        ({"factory": "ctxemb_tagger", "target": "spans"}, "ner"),
        ({"factory": "ctxemb_tagger", "target": "pos"}, "pos"),
        ({"factory": "morphologizer"}, "pos"),
        ({"factory": "textcat", "model": {"@architectures": "spacy.TextCatBOW.v3"}}, "textcat"),
        ({"factory": "textcat", "model": {"@architectures": "spacy-ctxemb.TextPair.v1"}}, "pair"),
        ({"factory": "sentencizer"}, None),
    ],
)
def test_a_components_block_tells_its_task(block, name):
    assert tasks.task_of(block) is (name and tasks.get_task(name))


def test_an_option_names_the_tasks_that_take_it():
    with pytest.raises(CtxembError, match=r"--multilabel is for --task textcat and pair\."):
        make_config("intent", multilabel=True)
