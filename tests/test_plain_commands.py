"""The command line in the plain install, which has no torch, transformers or scipy."""

import json

import pytest
import typer

from spacy_ctxemb.cli import app

from .helpers import ROOT
from .plain import run_without_torch

# Runs each command line, and prints its exit status or message, and its output.
PROGRAM = """
import contextlib, io, json, os, sys
from spacy_ctxemb.cli import main
os.chdir(sys.argv[1])
results = {}
for line in sys.argv[2:]:
    sys.argv = ["ctxemb", *line.split()]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main()
        except SystemExit as stop:
            results[line] = stop.code, printed.getvalue()
print(json.dumps(results))
"""
FILES = {
    "v.txt": "she 1 1 0\nhe -1 1 0\nqueen 1 1 2\nking -1 1 2\nnurse 1 0 -1\n",
    "pairs.txt": "she queen 3\nshe nurse 2\nhe nurse 1\n",
    "questions.txt": "he she king queen\n",
    "text.txt": "We sat on the bank.\nThe bank is shut.\n",
}
WORKING = {
    "vectors import v.txt -o v": "5 words",
    "vectors import nlm -o from-nlm": "words of width",
    "vectors export v -o out.txt": "5 words",
    "vectors neighbors v king - he + she --top 1": "queen",
    "vectors neighbors en-small the_[bank] --text text.txt": "The [bank] is shut.",
    "vectors evaluate v --similarity pairs.txt": "1.000 (100%)",
    "vectors evaluate v --analogies questions.txt": "1.000 (100%)",
    "vectors bias v -o fair": "Direct bias 0.0000",
}
# None of their inputs exists, so another message would show that they had begun to work.
STOPPING = [
    *(f"pretrain {kind} none.txt -o none" for kind in ("flair", "elmo", "nlm")),
    *(f"import {kind} none.pt -o none" for kind in ("flair", "stanza", "flair-tagger")),
    "import elmo none.json none.hdf5 -o none",
    "export flair ./none -o none",
    "vectors train none.txt --method window -o none",
]


def help_lines(command, path=""):
    yield f"{path} --help"
    for name, child in getattr(command, "commands", {}).items():
        yield from help_lines(child, f"{path} {name}")


HELP = list(help_lines(typer.main.get_command(app)))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for name, content in FILES.items():
        (folder / name).write_text(content)
    (folder / "nlm").symlink_to(ROOT / "tests" / "formats" / "v1" / "nlm")
    found = json.loads(run_without_torch(PROGRAM, folder, *HELP, *WORKING, *STOPPING))
    assert not (folder / "none").exists()
    return found


def test_every_command_shows_its_help(results):
    assert len(HELP) > 25
    assert [line for line in HELP if results[line][0] or "Usage" not in results[line][1]] == []


@pytest.mark.parametrize("line", WORKING)
def test_word_vectors_need_no_torch(line, results):
    status, printed = results[line]
    assert not status and WORKING[line] in printed


@pytest.mark.parametrize("line", STOPPING)
def test_what_needs_torch_stops_at_once_and_names_the_extra(line, results):
    message, printed = results[line]
    assert "spacy-ctxemb[train]" in message and "\n" not in message and not printed
