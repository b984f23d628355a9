"""The workflows in `project/`."""

import json
import re
import shlex
import shutil

import pytest
import spacy
from spacy.cli.train import train
from spacy.tokens import DocBin
from typer.main import get_command
from weasel.cli import run as weasel_run
from weasel.cli.document import project_document
from weasel.util import load_project_config

from project import evaluate, public
from spacy_ctxemb.cli import app

from .helpers import ROOT, ctxemb

RELEASED_NAMES = {
    *("demo", "own", "domain", "language", "embeddings", "benchmark", "picture"),
    *("ner", "chunk", "pos", "textcat", "srl", "pair", "qa", "coref", "spancat"),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the project as the working directory, since running it writes files."""
    ignored = shutil.ignore_patterns("assets", "out", "own", "project.lock")
    shutil.copytree(ROOT / "project", tmp_path / "project", ignore=ignored)
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def commands_of(project):
    return {command["name"]: command for command in project["commands"]}


def test_the_released_names_are_still_there(folder):
    project = load_project_config(folder)
    assert not RELEASED_NAMES - {*project["workflows"], *commands_of(project)}


def test_the_projects_page_is_up_to_date(folder):
    before = (folder / "README.md").read_text()
    project_document(folder, folder / "README.md")
    assert (folder / "README.md").read_text() == before


def test_each_step_of_a_workflow_has_what_it_depends_on(folder):
    project = load_project_config(folder)
    commands = commands_of(project)
    for steps in project["workflows"].values():
        made = [project["vars"][name] for name in ("train", "dev", "test", "text")]
        for step in steps:
            for needed in commands[step].get("deps", []):
                is_made = any(f"{path}/".startswith(f"{needed}/") for path in made)
                assert is_made or (folder / needed).is_file(), (step, needed)
            made += commands[step].get("outputs", [])


def test_every_ctxemb_command_of_the_project_parses(folder):
    lines = [line for step in load_project_config(folder)["commands"] for line in step["script"]]
    ours = [shlex.split(line)[3:] for line in lines if line.startswith("python -m spacy_ctxemb")]
    assert len(ours) > 10
    for words in ours:
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("ctxemb", words)


def test_a_public_corpus_is_split_and_gets_the_users_variables(folder, monkeypatch):
    (folder / "my data" / "conll2000").mkdir(parents=True)
    for name, count in {"train.txt": 903, "test.txt": 2}.items():
        rows = "".join(f"cat{number} NN B-NP\nsat VBD B-VP\n\n" for number in range(count))
        (folder / "my data" / "conll2000" / name).write_text(rows)
    variables = {"data": "my data", "gpu": 1, "train_options": " --training.max_steps 7"}
    project = load_project_config(folder, overrides={f"vars.{k}": v for k, v in variables.items()})
    ran = []

    def note(lines, **_):
        ran.extend(" ".join(shlex.split(line)) for line in lines)
        (folder / "out" / "chunk" / "model-best").mkdir(parents=True, exist_ok=True)

    monkeypatch.setattr(weasel_run, "run_commands", note)
    (line,) = commands_of(project)["chunk"]["script"]
    public.app(shlex.split(line)[2:], standalone_mode=False)

    vocab, corpus = spacy.blank("en").vocab, folder / "out" / "corpus" / "chunk"
    docs = [DocBin().from_disk(corpus / f"{part}.spacy").get_docs(vocab) for part in public.PARTS]
    assert [sum(map(len, part)) // 2 for part in docs] == [3, 900, 2]
    configure, training, scoring, packaging = ran
    assert "--task chunk" in configure
    assert re.search("-o out/chunk --gpu-id 1 .*vectors null .* --training.max_steps 7$", training)
    assert "out/corpus/chunk/test.spacy out/chunk/scores.json" in scoring
    assert "--name ctxemb_chunk --version 0.0.0" in packaging


@pytest.mark.parametrize(
    "name, task, labels", [("tickets.csv", "textcat", 4), ("nlu.yml", "intent", 3)]
)
def test_the_samples_are_read(name, task, labels, tmp_path):
    assert not ctxemb("convert", ROOT / "project/demo" / name, tmp_path / "a.spacy", "--task", task)
    docs = list(DocBin().from_disk(tmp_path / "a.spacy").get_docs(spacy.blank("en").vocab))
    assert len({max(doc.cats, key=doc.cats.get) for doc in docs}) == labels
    assert any(doc.ents for doc in docs) == (task == "intent")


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
    (record,) = public._poleval_records(json.dumps({"questions": [question]}).encode())
    assert record["spans"] == [(0, 14, "persName-addName")]
