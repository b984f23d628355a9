import json
import re

import pytest
from spacy.cli.train import train
from weasel.util import load_project_config

from project import evaluate
from project.corpora import _poleval_records

from .helpers import ROOT, ctxemb


def test_each_script_that_has_a_main_function_calls_it():
    sources = {path: path.read_text() for path in (ROOT / "project").rglob("*.py")}
    scripts = {name: text for name, text in sources.items() if "\ndef main(" in text}
    assert len(scripts) > 10
    for name, text in scripts.items():
        assert re.search(r"^ *(typer\.run\(main\)|main\(.*\))$", text, re.MULTILINE), name


def test_each_step_of_a_workflow_has_what_it_depends_on():
    folder = ROOT / "project"
    project = load_project_config(folder)
    commands = {command["name"]: command for command in project["commands"]}
    for steps in project["workflows"].values():
        made = [project["vars"][name] for name in ("train", "dev", "test", "text")]
        made += [asset["dest"] for asset in project["assets"]]
        for step in steps:
            for needed in commands[step].get("deps", []):
                is_made = any(f"{path}/".startswith(f"{needed}/") for path in made)
                assert is_made or (folder / needed).is_file(), (step, needed)
            made += commands[step].get("outputs", [])


@pytest.mark.parametrize(
    "task, rows, score",
    [
        ("srl", "the B-A0\ncat I-A0\nlives B-V\n", "srl_f"),
        ("spancat", "Ada B-PER\nByron I-PER\nlives O\n", "spans_sc_f"),
    ],
)
def test_span_groups_get_a_test_score(task, rows, score, lm_path, tmp_path, capsys):
    (source := tmp_path / "a.txt").write_text(rows)
    data = tmp_path / "a.spacy"
    assert not ctxemb("convert", source, data, "--task", task)
    settings = {"paths.train": str(data), "paths.dev": str(data), "paths.lm": lm_path}
    steps = {"training.max_steps": 60, "training.eval_frequency": 60}
    train(ROOT / "configs" / f"{task}.cfg", tmp_path, overrides=settings | steps)
    evaluate.main(tmp_path / "model-last", data, tmp_path / "scores.json")
    assert json.loads((tmp_path / "scores.json").read_bytes())[score] == 1
    assert f"{score}: 100.00" in capsys.readouterr().out
    assert not ctxemb("errors", tmp_path / "model-last", source)


def test_a_poleval_span_may_list_its_parts_in_any_order():
    brat = "T1\tpersName_addname 8 14;0 3\tWielki Jan"
    question = {"input": {"fileContent": "Jan III Wielki"}, "answers": [{"data": {"brat": brat}}]}
    (record,) = _poleval_records(json.dumps({"questions": [question]}).encode())
    assert record["spans"] == [(0, 14, "persName-addName")]
