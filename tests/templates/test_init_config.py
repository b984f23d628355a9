import subprocess
import sys

import pytest
import spacy
from spacy.cli.debug_config import debug_config
from spacy.cli.train import train
from thinc.api import Config

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.tasks import TASKS

from ..helpers import DEMO, ROOT, blank_with_vectors, ctxemb, labelled

TEXT = "Maria Keller joined Northwind Logistics in Hamburg last spring."


def run(config, output, path=DEMO / "dev.conll", steps=2, **overrides):
    settings = {"paths.train": str(path), "paths.dev": str(path), "training.max_steps": steps}
    train(config, output, overrides={**settings, "training.eval_frequency": steps, **overrides})
    return spacy.load(output / "model-last")


SHIPPED = {
    **{task: f"--task {task}" for task in TASKS},
    "window": "--encoder window --embeddings charcnn,lookup,vectors",
    "transfer": "--task chunk --transfer tuned",
    "transfer-frozen": "--task chunk --transfer frozen",
    "joint": "--task chunk --joint pos",
    "ner-transformer": "--embeddings transformer,flair,charcnn,vectors",
    **{
        f"{task}-{preset}": f"--task {task} --preset {preset}"
        for task in ("ner", "textcat")
        for preset in ("balanced", "accurate", "fast")
    },
}
CHUNKS = "the DT B-NP\ncat NN I-NP\nlives VBZ B-VP\n"


@pytest.mark.parametrize("path", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.stem)
def test_shipped_configs_are_what_init_config_writes(path, tmp_path):
    assert not ctxemb("init-config", tmp_path / "a.cfg", *SHIPPED[path.stem].split())
    assert (tmp_path / "a.cfg").read_text() == path.read_text()
    assert "--force" in ctxemb("init-config", tmp_path / "a.cfg")
    debug_config(path)


@pytest.mark.parametrize(
    "options, content, score",
    [
        ("--task textcat", "a the cat\nb a dog lives\n", "cats_macro_f"),
        ("--task textcat --multilabel", "a|b the cat\nb a dog\na lives\n", "cats_macro_f"),
        ("--task srl", "the B-A0\ncat I-A0\nlives B-V\n", "srl_f"),
        ("--task spancat", "New B-ORG B-LOC\nYork I-ORG I-LOC\nTimes I-ORG O\n", "spans_sc_f"),
        ("--task chunk --encoder window", CHUNKS, "ents_f"),
        ("--task chunk --lm {elmo}", CHUNKS, "ents_f"),
        ("--task chunk --lm {elmo} --embeddings elmo,flair", CHUNKS, "ents_f"),
    ],
)
def test_each_kind_of_config_learns(options, content, score, elmo_path, tmp_path):
    (data := tmp_path / "data.txt").write_text(content)
    assert not ctxemb("init-config", tmp_path / "a.cfg", *options.format(elmo=elmo_path).split())
    faster = {"training.optimizer.learn_rate.warmup_steps": 1}
    nlp = run(tmp_path / "a.cfg", tmp_path / "out", data, steps=45, **faster)
    assert nlp.meta["performance"][score] == 1


def test_an_encoder_goes_from_one_task_to_the_next(lm_path, tmp_path):
    (data := tmp_path / "data.txt").write_text(CHUNKS)
    first = run(ROOT / "configs" / "pos.cfg", tmp_path / "pos", data, **{"paths.lm": lm_path})
    paths = {"paths.lm": lm_path, "paths.encoder": str(tmp_path / "pos" / "model-last")}
    paths["training.optimizer.learn_rate.initial_rate"] = 5e-5  # The copy must stay recognisable.

    def vectors(nlp):
        layers = [
            n for n in nlp.get_pipe("ctxemb_tagger").model.walk() if n.name == "ctxemb_bilstm"
        ]
        return layers[-1].predict([nlp.make_doc(TEXT)])[0]

    tuned, frozen = (
        run(ROOT / "configs" / f"{name}.cfg", tmp_path / name, data, steps=3, **paths)
        for name in ("transfer", "transfer-frozen")
    )
    assert (vectors(frozen) == vectors(first)).all()
    assert 0 < abs(vectors(tuned) - vectors(first)).max() < 0.05
    assert not ctxemb("init-config", tmp_path / "a.cfg", "--transfer=tuned", "--embeddings=flair")
    with pytest.raises(CtxembError, match="same --embeddings"):
        run(tmp_path / "a.cfg", tmp_path / "bad", data, **paths)


@pytest.mark.parametrize("other, score", [("pos", "tag_acc"), ("ner", "spans_chunks_f")])
def test_two_tasks_learn_together_from_their_own_corpora(other, score, lm_path, tmp_path):
    (data := tmp_path / "data.txt").write_text(CHUNKS)
    (second := tmp_path / "second.txt").write_text("Bob NNP B-PER\nmet VBD O\n\n" * 5)
    assert not ctxemb(
        "init-config", tmp_path / "a.cfg", "--task=chunk", "--joint", other, "--lm", lm_path
    )
    paths = {f"paths.{other}_{part}": str(second) for part in ("train", "dev")}
    scores = run(tmp_path / "a.cfg", tmp_path / "out", data, steps=50, **paths).meta["performance"]
    assert scores["ents_f"] == scores[score] == 1
    options = ["--task", other, "--base", tmp_path / "out" / "model-last", "--continue"]
    assert not ctxemb("init-config", tmp_path / "b.cfg", *options)
    further = run(tmp_path / "b.cfg", tmp_path / "more", second)
    assert further.config["training"]["frozen_components"] == ["tok2vec", "ctxemb_tagger"]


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
    assert nlp.resume_training() is not None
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


@pytest.mark.parametrize(
    "options", ["--base x --continue --lm y", "--task textcat --encoder window"]
)
def test_an_option_without_effect_is_refused(options, tmp_path):
    assert "leave out" in ctxemb("init-config", tmp_path / "a.cfg", *options.split())


def test_the_printed_command_has_what_the_config_needs(tmp_path, capsys):
    assert "is a folder" in ctxemb("init-config", tmp_path, "--force")
    assert not ctxemb("init-config", tmp_path / "a.cfg", "--embeddings=vectors")
    assert "--paths.vectors" in capsys.readouterr().out


def test_a_dash_prints_the_config_as_in_spacy(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert not ctxemb("init-config", "-")
    assert capsys.readouterr().out == (ROOT / "configs" / "ner.cfg").read_text()
    assert not list(tmp_path.iterdir())


def test_a_wrong_dev_path_costs_no_earlier_model(tmp_path, capsys):
    (earlier := tmp_path / "model-best").mkdir()
    paths = {"paths.train": str(DEMO / "dev.conll"), "paths.dev": str(tmp_path / "dve.conll")}
    with pytest.raises(SystemExit):
        train(ROOT / "configs" / "ner.cfg", tmp_path, overrides=paths)
    assert "dve.conll does not exist" in " ".join(capsys.readouterr().out.split())
    assert list(tmp_path.iterdir()) == [earlier]


def test_the_other_kind_of_lm_points_to_init_config(elmo_path):
    paths = dict.fromkeys(("paths.train", "paths.dev"), str(DEMO / "dev.conll"))
    with pytest.raises(CtxembError, match=r"init-config my\.cfg --lm"):
        train(ROOT / "configs" / "ner.cfg", overrides=paths | {"paths.lm": elmo_path})


if __name__ == "__main__":
    for stem, options in SHIPPED.items():
        assert not ctxemb("init-config", ROOT / f"configs/{stem}.cfg", *options.split(), "--force")
