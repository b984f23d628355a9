"""The names that the manual shows, and its examples."""

import importlib
import inspect
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import distribution

import pytest
import spacy
import typer

from project.tables import filled
from spacy_ctxemb.cli import app

from .helpers import ROOT
from .manual import shorten_training, write_materials

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def arguments_of(function):
    return [
        f"{p.name}={p.default!r}" if p.default is not p.empty else p.name
        for p in inspect.signature(function).parameters.values()
    ]


def commands(group=None, prefix="ctxemb"):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def public_names():
    points = [p for p in distribution("spacy-ctxemb").entry_points if p.group != "console_scripts"]
    names = {point.name: arguments_of(point.load()) for point in points}
    names |= {
        name: [o for p in c.params for o in (*p.opts, *p.secondary_opts)] for name, c in commands()
    }
    reference = (ROOT / "docs" / "reference.md").read_text()
    for module, name in re.findall(r"`(spacy_ctxemb[\w.]*)\.([a-z_]+)[`(]", reference):
        names[f"{module}.{name}"] = arguments_of(getattr(importlib.import_module(module), name))
    return names


def test_the_reference_has_every_name_and_setting():
    manual = "".join(page.read_text() for page in PAGES)
    for name, arguments in public_names().items():
        assert name.removeprefix("spacy-ctxemb.").removesuffix(".v1") in manual
        if name.startswith(("spacy-ctxemb.", "ctxemb_")):
            own = {argument.split("=")[0] for argument in arguments} - {
                "nlp",
                "name",
                "layers",
                "corpora",
            }
            assert [setting for setting in own if f"`{setting}`" not in manual] == []


def test_a_blank_pipeline_imports_none_of_our_heavy_parts():
    code = "import sys, spacy; spacy.blank('en')('a'); "
    code += "print([m for m in sys.modules if m.startswith(('onnx', 'spacy_ctxemb.nn'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_commands_links_and_figures_hold(page):
    text, known = page.read_text(), dict(commands())
    assert filled(page) == text
    for line in re.findall(r"^ctxemb .*", text.replace("\\\n", ""), re.MULTILINE):
        words = shlex.split(line, comments=True)
        size = 3 if " ".join(words[:3]) in known else 2
        known[" ".join(words[:size])].make_context("ctxemb", words[size:])
    prose = re.sub(r"`[^`\n]+`", "", text)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", prose):
        assert (target := page.parent / name if name else page).exists()
        assert not anchor or anchor in anchors_of(target)


@pytest.fixture(scope="module")
def materials(lm_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_materials(folder, lm_path)
    return folder


@pytest.mark.filterwarnings("ignore:.*W113")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python\n" in p.read_text()], ids=lambda p: p.name
)
def test_the_manuals_python_examples_run(page, materials, tmp_path, monkeypatch):
    """Each page has a folder of its own, and its examples run in order."""
    monkeypatch.chdir(shutil.copytree(materials, tmp_path / "work"))
    shorten_training(monkeypatch)
    names = {"spacy": spacy}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(example, names)
    assert len(names) > 2
