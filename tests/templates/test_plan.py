from dataclasses import replace

import pytest
import spacy

from spacy_ctxemb.tasks import TASKS, get_task
from spacy_ctxemb.templates import make_config
from spacy_ctxemb.templates.plan import Base, Plan
from spacy_ctxemb.workflows.train.data import LabelledData


def test_values_reach_the_config_as_they_are():
    labels = ["PRP$", 'a "b"', "é # c", "1"]
    plan = Plan(get_task("pos"), labels=labels, vectors="a$b", seed=7, max_steps=20)
    config = plan.config().interpolate()
    assert config["initialize"]["components"][plan.component]["labels"] == labels
    assert config["initialize"]["vectors"] == "a$b"
    assert [config["training"][key] for key in ("seed", "max_steps", "eval_frequency")] == [
        7,
        20,
        4,
    ]


@pytest.mark.parametrize("task", TASKS)
def test_a_stack_without_a_preset_gets_the_presets_kind_of_transformer(task):
    text = make_config(task, embeddings=["transformer"])
    assert "TransformerLayers.v2" in text and "TransformerLayers.v1" not in text


def test_a_light_model_is_frozen_and_has_the_language_of_the_base(tmp_path):
    (nlp := spacy.blank("de")).to_disk(tmp_path)
    doc = nlp("Ada singt")
    doc.ents = [doc.char_span(0, 3, "PER")]
    data = LabelledData(get_task("ner"), [doc], [0])
    usual = data.sized_plan(Plan(data.task, base=Base(str(tmp_path))))
    light = data.light_plan(usual).text()
    assert 'lang = "de"' in light and 'labels = ["PER"]' in light
    for setting in ("fine_tune = 2", "margin", "temperature", "vary_case", "threshold = 0.2"):
        assert setting in usual.text() and setting not in light


def test_a_classifier_keeps_only_the_model_that_was_chosen():
    plan = Plan(get_task("textcat"))
    undecided, first, second = (
        replace(plan, prototypes=chosen).config()["components"]["textcat"]
        for chosen in (None, True, False)
    )
    assert "alternative" not in first and "alternative" not in second
    assert (first["model"], second["model"]) == (undecided["model"], undecided["alternative"])
