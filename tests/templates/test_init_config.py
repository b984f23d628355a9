import subprocess
import sys

import pytest
import spacy
from spacy.cli.train import train
from thinc.api import Config

from spacy_ctxemb import CtxembWarning

from ..helpers import DEMO, ROOT, blank_with_vectors, ctxemb, labelled

TEXT = "Maria Keller joined Northwind Logistics in Hamburg last spring."


def run(config, output, path=DEMO / "dev.conll", steps=2, **overrides):
    settings = {"paths.train": str(path), "paths.dev": str(path), "training.max_steps": steps}
    train(config, output, overrides={**settings, "training.eval_frequency": steps, **overrides})
    return spacy.load(output / "model-last")


@pytest.mark.parametrize("task", ["ner", "chunk", "pos"])
def test_shipped_configs_are_what_init_config_writes(task, tmp_path):
    assert not ctxemb("init-config", tmp_path / "a.cfg", "--task", task)
    assert (tmp_path / "a.cfg").read_text() == (ROOT / "configs" / f"{task}.cfg").read_text()
    assert "--force" in ctxemb("init-config", tmp_path / "a.cfg")


def test_the_main_job_from_the_command_line(tmp_path):
    command = [sys.executable, "-m", "spacy", "train", ROOT / "configs" / "ner.cfg", "-o", tmp_path]
    command += ["--paths.train", DEMO / "train.conll", "--paths.dev", DEMO / "dev.conll"]
    command += ["--training.max_steps", "60", "--training.eval_frequency", "60"]
    subprocess.run([*command, "--training.batcher.size", "200"], check=True)
    nlp = spacy.load(tmp_path / "model-best", config={"vars.precision": "int8"})
    assert nlp.meta["performance"]["ents_f"] > 0.6
    assert ("Maria Keller", "PER") in labelled(nlp(TEXT).ents)


@pytest.mark.parametrize("task, score", [("chunk", "ents_f"), ("pos", "tag_acc")])
def test_other_configs_run_with_vectors_and_another_lm(task, score, lm_path, tmp_path):
    (data := tmp_path / "data.txt").write_text("the DT B-NP\ncat NN I-NP\nlives VBZ B-VP\n")
    blank_with_vectors().to_disk(tmp_path / "vectors")
    paths = {"paths.lm": lm_path, "paths.vectors": str(tmp_path / "vectors")}
    nlp = run(ROOT / "configs" / f"{task}.cfg", tmp_path / "out", data, steps=30, **paths)
    assert nlp.meta["performance"][score] == 1
    stack = next(
        n for n in nlp.get_pipe("ctxemb_tagger").model.walk() if n.name == "ctxemb_stacked"
    )
    assert [layer.get_dim("nO") for layer in stack.layers] == [24, 64, 6]


def test_base_keeps_tokenizer_and_vectors_and_sets_the_sentences(lm_path, tmp_path):
    base = blank_with_vectors()
    base.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    base.add_pipe("sentencizer", config={"punct_chars": ["Metro"]})
    base.to_disk(tmp_path / "base")
    assert not ctxemb(
        "init-config", tmp_path / "a.cfg", "--base", tmp_path / "base", "--lm", lm_path
    )
    with pytest.warns(CtxembWarning, match="cross a sentence boundary"):
        nlp = run(tmp_path / "a.cfg", tmp_path / "out")
    assert nlp.pipe_names == ["sentencizer", "ctxemb_tagger"]
    assert [token.text for token in nlp("gimme")] == ["gim", "me"]
    assert nlp.vocab["cat"].has_vector


@pytest.mark.parametrize("task", ["ner", "chunk"])
def test_base_components_stay_as_they_were(task, base_pipeline, lm_path, tmp_path):
    config = tmp_path / "a.cfg"
    assert not ctxemb(
        "init-config", config, "--task", task, "--base", base_pipeline, "--lm", lm_path
    )
    assert Config().from_disk(config)["training"]["annotating_components"] == ["tok2vec", "parser"]
    nlp, base = run(config, tmp_path / "out"), spacy.load(base_pipeline)
    assert nlp.pipe_names == [*base.pipe_names, "ctxemb_tagger"]
    ours, theirs = nlp(TEXT, disable=["ctxemb_tagger"] * (task == "ner")), base(TEXT)
    assert {**ours.to_json(), "spans": None} == {**theirs.to_json(), "spans": None}


def test_options(tmp_path):
    with pytest.warns(CtxembWarning, match="ctxemb pretrain flair TEXT --lang de"):
        assert not ctxemb("init-config", tmp_path / "de.cfg", "--lang", "de")
    assert not ctxemb("init-config", tmp_path / "a.cfg", "--embeddings", "lookup,charcnn")
    assert "Flair" not in (tmp_path / "a.cfg").read_text()
    assert run(tmp_path / "a.cfg", tmp_path / "out").pipe_names == ["ctxemb_tagger"]
    for option, value in [
        ("--embeddings", "x"),
        ("--task", "x"),
        ("--lang", "x"),
        ("--base", "x"),
        ("--lm", "x"),
    ]:
        assert ctxemb("init-config", tmp_path / "bad.cfg", option, value).startswith("Error: ")
    assert not (tmp_path / "bad.cfg").exists()
