"""The manual holds: its names exist, its commands parse, and its examples run."""

import inspect
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import pytest
import spacy
import typer
from spacy.cli import app as spacy_app
from typer.testing import CliRunner

from benchmarks.manual import PAGES, filled
from spacy_ctxemb.cli import app

from .helpers import DEMO, ROOT, ctxemb, labelled
from .manual import blocks_of, inline_code_of, shorten_training, write_materials

README, REFERENCE = ROOT / "README.md", ROOT / "docs" / "reference.md"
PACKAGE = ROOT / "spacy_ctxemb"
REGISTERED = {
    point.name: point
    for point in distribution("spacy-ctxemb").entry_points
    if point.group != "console_scripts"
}
# The manual also shows these options of spaCy's commands and of torchrun.
OTHER_PROGRAMS_OPTIONS = {
    *("--code", "--displacy-path", "--paths", "--training", "--vars"),
    *("--nnodes", "--rdzv-backend", "--rdzv-endpoint", "--standalone"),
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def commands():
    """Every command and group of commands, by the words that call it."""
    found, waiting = {}, [("ctxemb", typer.main.get_command(app))]
    while waiting:
        name, command = waiting.pop()
        found[name] = command
        waiting += [(f"{name} {word}", c) for word, c in getattr(command, "commands", {}).items()]
    return found


def command_and_arguments(line):
    name, *words = shlex.split(line, comments=True)
    while words and hasattr(commands()[name], "commands") and not words[0].startswith("-"):
        name = f"{name} {words.pop(0)}"
    return commands()[name], words


def options_of(command):
    names = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    return names | {"--help"}


def shell_lines(code):
    return code.replace("\\\n", "").splitlines()


@each_page
def test_dotted_paths_and_registered_names_resolve(page):
    text = page.read_text()
    for path in re.findall(r"spacy_ctxemb(?:\.\w+)+", text):
        pkgutil.resolve_name(path)
    for name in re.findall(r"spacy-ctxemb\.\w+\.v\d+|(?<![\w.])ctxemb_\w+", text):
        REGISTERED[name].load()


@each_page
def test_commands_and_options_exist(page):
    for code in blocks_of(page, "sh"):
        for line in shell_lines(code):
            # torchrun starts the same commands as a module.
            if (line := re.sub(r".* -m spacy_ctxemb", "ctxemb", line)).startswith("ctxemb "):
                command, arguments = command_and_arguments(line)
                command.make_context("ctxemb", arguments)
    every_option = OTHER_PROGRAMS_OPTIONS.union(*map(options_of, commands().values()))
    for code in inline_code_of(page):
        is_command = code.startswith("ctxemb ")
        known = options_of(command_and_arguments(code)[0]) if is_command else every_option
        assert set(re.findall(r"--[a-z][a-z-]*", code)) <= known, code


@each_page
def test_links_files_and_figures_hold(page):
    assert filled(page) == page.read_text()
    prose = re.sub(r"`[^`\n]+`", "", page.read_text())
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", prose):
        assert (target := page.parent / name if name else page).exists()
        assert not anchor or anchor in anchors_of(target)
    for code in inline_code_of(page):
        if re.fullmatch(r"\w+/[\w/]+\.(py|jinja|cfg)", code):
            assert (ROOT / code).exists() or (PACKAGE / code).exists()


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def settings_of(name):
    parameters = inspect.signature(REGISTERED[name].load()).parameters.values()
    return {p.name for p in parameters if p.kind is not p.VAR_POSITIONAL} - {"nlp"}


def test_the_reference_has_every_registered_name_and_setting():
    # The site adds the signature and the docstring of each name that is in bold.
    assert sorted(re.findall(r"\*\*`([^`]+)`\*\*", REFERENCE.read_text())) == sorted(REGISTERED)
    shown = {code.split()[0] for code in inline_code_of(REFERENCE)}
    assert {name: missing for name in REGISTERED if (missing := settings_of(name) - shown)} == {}


def test_the_settings_that_the_reference_gives_a_layer_are_its_own():
    items = re.findall(r"^- \*\*.*(?:\n  .*)*", REFERENCE.read_text(), re.MULTILINE)
    # These are values of settings, and names from Flair and spaCy.
    others = {"relu", "tanh", "hardtanh", "sigmoid", "softplus", "gelu", "identity", "gamma"}
    others |= {"is_lower", "tokenized_lm", "fast", "textcat", "textcat_multilabel", "ctxemb_intent"}
    assert len(items) > 15
    for item in items:
        settings = others.union(*map(settings_of, re.findall(r"\*\*`([^`]+)`\*\*", item)))
        assert set(re.findall(r"`([a-z]\w*)`", item)) - settings == set(), item


def test_the_manual_shows_every_command():
    manual = " ".join(" ".join(page.read_text() for page in PAGES).split())
    assert [name for name in commands() if name not in manual] == []


def test_a_blank_pipeline_imports_none_of_our_heavy_parts():
    code = "import sys, spacy; spacy.blank('en')('a'); "
    code += "print([m for m in sys.modules if m.startswith(('onnx', 'spacy_ctxemb.nn'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.fixture(scope="module")
def materials(lm_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_materials(folder, lm_path)
    return folder


@pytest.mark.filterwarnings("ignore:.*W113")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != README and blocks_of(p, "python")], ids=lambda p: p.name
)
def test_the_python_examples_run(page, materials, tmp_path, monkeypatch):
    """Each page has a folder of its own, and its examples run in order."""
    monkeypatch.chdir(shutil.copytree(materials, tmp_path / "work"))
    shorten_training(monkeypatch)
    names = {"spacy": spacy}
    for example in blocks_of(page, "python"):
        exec(example, names)
    assert len(names) > 2


@pytest.fixture
def fresh_clone(tmp_path, monkeypatch):
    """The README may count on no file but the demo's."""
    shutil.copytree(DEMO, tmp_path / DEMO.relative_to(ROOT))
    monkeypatch.chdir(tmp_path)


def test_the_readmes_tagger_and_classifier_train(fresh_clone, monkeypatch):
    shorten_training(monkeypatch)
    tagger, _, classifier = blocks_of(README, "python")
    exec(tagger, {})
    assert set(spacy.load("out/my-model").get_pipe("ctxemb_tagger").labels) == {"LOC", "ORG", "PER"}
    exec(classifier, names := {})
    assert set(names["classifier"]("A text").cats) == {"billing", "delivery"}


@pytest.mark.filterwarnings("ignore:.*W113")
def test_the_readmes_stack_learns_and_joins_a_pipeline(fresh_clone, materials):
    (config,) = blocks_of(README, "ini")
    Path("stack.cfg").write_text(config)
    pretrain, train = map(shlex.split, shell_lines(blocks_of(README, "sh")[1]))
    assert pretrain[0] == "ctxemb" and train[:3] == ["python", "-m", "spacy"]
    assert not ctxemb(*pretrain[1:], "--max-steps", 2)
    result = CliRunner().invoke(spacy_app, [*train[3:], "--training.max_steps", "25"])
    assert result.exit_code == 0, result.output

    shutil.copytree(materials / "en_core_web_sm", "en_core_web_sm")
    exec(blocks_of(README, "python")[1], names := {})
    nlp = names["nlp"]
    layers = {layer.name for layer in nlp.get_pipe("ctxemb_tagger").model.walk()}
    for kind in ("char_cnn", "elmo", "flair"):
        assert any(kind in name for name in layers), layers
    found = labelled(nlp("Maria Keller joined Northwind Logistics in Hamburg.").ents)
    assert {("Maria Keller", "PER"), ("Hamburg", "LOC")} <= set(found)
