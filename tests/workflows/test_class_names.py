"""The classifier of `balanced`, over a tiny transformer in place of those that it downloads."""

import json

import pytest
import spacy
from spacy.cli.train import train as spacy_train
from thinc.api import Config

import spacy_ctxemb
from spacy_ctxemb import CtxembError
from spacy_ctxemb.pipeline import textcat
from spacy_ctxemb.templates import make_config, presets

from ..tiny_transformers import save_tiny_transformer
from .corpora import topic_records

CLASSES = {"food": "soup bread", "sport": "goal match", "music": "song drum"}


@pytest.fixture(autouse=True)
def tiny(tmp_path, monkeypatch):
    name = save_tiny_transformer(tmp_path / "bert", num_hidden_layers=6)
    monkeypatch.setattr(presets.Transformer, "name_for", lambda self, lang: name)


def train(data=None, **settings):
    return spacy_ctxemb.train(data, task="textcat", lang="en", quiet=True, **settings)


def test_descriptions_alone_are_enough():
    nlp = train(labels={"0": "soup bread", "1": "goal match"})
    assert [nlp(text)._.ctxemb_label for text in ("soup bread", "goal match")] == ["0", "1"]
    assert nlp.meta["report"]["dev"] is None


@pytest.mark.parametrize(("data", "encoder"), [(None, "MiniLM"), (topic_records(4), "mpnet")])
def test_accurate_takes_its_larger_encoder_only_with_examples(data, encoder, tmp_path, monkeypatch):
    asked = []

    def name_for(transformer, lang):
        asked.append(transformer.english)
        return str(tmp_path / "bert")

    monkeypatch.setattr(presets.Transformer, "name_for", name_for)
    nlp = train(data, dev=data, labels=CLASSES, preset="accurate", max_steps=1)
    assert set(nlp("soup").cats) == set(CLASSES)
    (chosen,) = {name for name in asked if name.startswith("sentence-transformers/")}
    assert encoder in chosen


def test_names_and_raw_text_join_the_data_and_no_text_is_saved(tmp_path):
    texts = [f"zebra {record['text']}" for record in topic_records(12, list(CLASSES))]
    nlp = train(topic_records(10), labels=CLASSES, texts=texts, max_steps=2, output=tmp_path / "a")
    assert set(nlp("soup").cats) == set(CLASSES)
    assert nlp.get_pipe("textcat").calibration.is_fitted
    saved = b"".join(file.read_bytes() for file in (tmp_path / "a").rglob("*") if file.is_file())
    assert b"zebra" not in saved and b"song drum" not in saved


def test_the_final_model_is_the_one_that_the_scoring_run_chose(monkeypatch):
    answers = [False, True]
    compare = textcat.is_clearly_better

    def choose(*arguments):
        compare(*arguments)  # This also initialises the alternative.
        return answers.pop()

    monkeypatch.setattr(textcat, "is_clearly_better", choose)
    pipe = train(topic_records(60), max_steps=1).get_pipe("textcat")
    assert answers == [False] and not pipe.has_prototypes and len(pipe.calibration.weights) == 3


def test_a_preset_without_a_sentence_encoder_refuses_names_alone():
    with pytest.raises(CtxembError, match="Choose --preset balanced or accurate"):
        train(labels=CLASSES, preset="small")


def test_a_config_takes_descriptions_and_raw_text(tmp_path):
    (data := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, topic_records(6))))
    (tmp_path / "classes.json").write_text(json.dumps(CLASSES))
    (tmp_path / "raw.txt").write_text("a song\nthe drum\nsoup\n")
    config = Config().from_str(make_config("textcat", preset="balanced"), interpolate=False)
    config["initialize"]["components"]["textcat"] = {
        "descriptions": {"@readers": "srsly.read_json.v1", "path": str(tmp_path / "classes.json")},
        "texts": {"@readers": "spacy.PlainTextCorpus.v1", "path": str(tmp_path / "raw.txt")},
    }
    config.to_disk(tmp_path / "a.cfg", interpolate=False)
    steps = {"training.max_steps": 2, "training.eval_frequency": 2}
    spacy_train(
        tmp_path / "a.cfg",
        tmp_path,
        overrides=steps | {f"paths.{p}": str(data) for p in ("train", "dev")},
    )
    nlp = spacy.load(tmp_path / "model-best")
    assert set(nlp("a song").cats) == set(CLASSES)
    assert nlp.get_pipe("textcat").cfg["familiarity"]
