"""What works without torch, and how the rest stops. `test_contract.py` has every layer."""

import json
import re

import pytest

from .formats.store import EXAMPLES
from .helpers import DEMO
from .plain import run_without_torch
from .test_formats import assert_same

ONE_LINE = re.compile(r"This needs \w+, which comes with the extra '(train|transformers)'.*")
NEEDS_TORCH = ("Elmo", "TransformerLayers.v1", "TextPair", "BiDAF", "Antecedent", "SentenceNetwork")

STORED = """
import json
from spacy_ctxemb import CtxembError
from tests.formats.store import EXAMPLES, run_pipeline
results = {}
for path in EXAMPLES.glob("*/pipeline"):
    try:
        results[path.parent.name] = run_pipeline(path.parent)
    except CtxembError as error:
        results[path.parent.name] = str(error)
print(json.dumps(results))
"""
MODULES = """
import importlib, pkgutil, spacy
for folder in "pipeline layers predict io text corpora tasks training cli".split():
    package = importlib.import_module(f"spacy_ctxemb.{folder}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
nlp = spacy.blank("en")
nlp.add_pipe("ctxemb")
print(*nlp("Two words")._.ctxemb.shape)
"""
COMMANDS = """
import contextlib, io, json, sys
from spacy_ctxemb.cli import main
results = []
for arguments in json.loads(sys.argv[1]):
    sys.argv, printed = ["ctxemb", *arguments], io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            main()
        except SystemExit as stop:
            message = stop.code if isinstance(stop.code, str) else ""
            results.append([stop.code, printed.getvalue() + message])
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def stored():
    return json.loads(run_without_torch(STORED))


@pytest.mark.parametrize("name", sorted(path.parent.name for path in EXAMPLES.glob("*/pipeline")))
def test_a_stored_pipeline_predicts_the_same_or_names_the_extra(name, stored):
    config = (EXAMPLES / name / "pipeline" / "config.cfg").read_text()
    if any(f'"spacy-ctxemb.{layer}' in config for layer in NEEDS_TORCH):
        assert ONE_LINE.fullmatch(stored[name])
    else:
        assert_same(stored[name], json.loads((EXAMPLES / name / "expected.json").read_bytes()))


def test_the_modules_load_and_the_embedder_runs():
    assert run_without_torch(MODULES).split() == ["2", "1024"]


def test_commands_work_or_stop_with_one_line(tmp_path):
    data, texts, out = str(DEMO / "dev.conll"), str(DEMO / "texts.txt"), str(tmp_path / "out")
    tagger = str(EXAMPLES.parent / "pipeline")
    working = [
        ["--help"],
        ["convert", data, str(tmp_path / "dev.spacy"), "--task", "ner"],
        ["errors", tagger, data],
    ]
    stopping = [
        ["train", data, "--task", "ner", "--output", out],
        ["train", data, "--task", "ner", "--preset", "small", "--output", out],
        ["review", data, "--task", "ner", "--output", out],
        ["distill", tagger, texts, "--output", out],
        ["pretrain", "flair", texts, "--output", out],
        ["import", "flair", texts, "--output", out],
    ]
    results = json.loads(run_without_torch(COMMANDS, json.dumps(working + stopping)))
    for arguments, (code, printed) in zip(working + stopping, results, strict=True):
        assert bool(code) == (arguments in stopping), printed
        if code:
            assert len(printed.strip().splitlines()) == 1 and ONE_LINE.search(printed), printed
    assert [path.name for path in tmp_path.iterdir()] == ["dev.spacy"]
