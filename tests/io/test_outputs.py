"""`--force` replaces only what the same command wrote, and never an input."""

import shutil
from pathlib import Path

import pytest

from spacy_ctxemb import CtxembError
from spacy_ctxemb.io import folders
from spacy_ctxemb.io.folders import files_matching
from spacy_ctxemb.io.outputs import OutputKind, claim_folder

from ..helpers import ROOT, ctxemb

TEXTS = OutputKind("test", lambda folder: files_matching(folder, "*.out", "part/*.out"))
STORED = ROOT / "tests" / "formats" / "v1"
TAGGER = ROOT / "tests" / "interop" / "older_flair" / "0.11.3.pt"
GLOVE = "she 1.1 1.3 0.1\nhe -1.1 1.3 0.2\ncat 0.2 0.1 1.7\n"
COMMANDS = {
    "pretrain": f"pretrain nlm {STORED}/text.txt --max-steps 1",
    "import-flair": f"import flair {TAGGER}",
    "import-tagger": f"import flair-tagger {TAGGER}",
    "vectors": "vectors import GLOVE",
}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {
        f.relative_to(folder).as_posix(): f.read_bytes() for f in files_matching(folder, "**/*")
    }


def write(folder, files, **options):
    with claim_folder(folder, TEXTS, force=True) as output, output.replace(**options) as draft:
        put(draft, files)


@pytest.fixture
def run(tmp_path):
    (glove := tmp_path / "glove.txt").write_text(GLOVE)
    return lambda name, *more: ctxemb(*COMMANDS[name].replace("GLOVE", str(glove)).split(), *more)


@pytest.mark.parametrize("name", COMMANDS)
def test_force_spares_the_users_files(name, run, tmp_path, monkeypatch):
    folder = tmp_path / "out"
    assert not run(name, "-o", folder)
    ours = set(contents(folder))
    theirs = dict.fromkeys(["notes.txt", "tagger/model", "training/log", "vocab/.x"], "mine")
    put(folder, theirs)
    assert "--force" in run(name, "-o", folder)
    monkeypatch.chdir(folder)
    assert not run(name, "-o", ".", "--force")
    found = contents(Path.cwd())
    assert found.keys() == ours | theirs.keys() and {found[n] for n in theirs} == {b"mine"}


@pytest.mark.parametrize("name", COMMANDS)
def test_force_spares_what_another_command_wrote(name, run, tmp_path):
    others = ["all-layers", "pipeline"] if name == "pretrain" else ["checkpoint", "pipeline"]
    for other in others:
        shutil.copytree(STORED / other, tmp_path / other)
        assert "did not write" in run(name, "-o", tmp_path / other, "--force")
        assert contents(tmp_path / other) == contents(STORED / other)


def test_a_run_of_the_first_release_is_replaced_whole(run, tmp_path):
    shutil.copytree(STORED / "elmo", folder := tmp_path / "lm")
    put(folder, {"notes.txt": "mine"})
    assert not run("pretrain", "-o", folder, "--force")
    before, after = contents(STORED / "elmo"), contents(folder)
    assert after["notes.txt"] == b"mine"
    assert all(after[name] != before[name] for name in before if name.endswith(".safetensors"))


def test_no_input_is_replaced(run, tmp_path):
    source, folder = tmp_path / "source", tmp_path / "out"
    assert not run("vectors", "-o", source) and not run("vectors", "-o", folder)
    put(folder, {"list.txt": "cat\n", "words.json": '["cat"]'})
    (tmp_path / "link").symlink_to(folder)
    bias = ["vectors", "bias", "-o", folder, "--force"]
    assert "would delete" in ctxemb(*bias, tmp_path / "link")
    assert "would delete" in ctxemb(*bias, source, "--words", folder / "words.json")
    assert not ctxemb(*bias, source, "--words", folder / "list.txt")
    assert (folder / "list.txt").read_text() == "cat\n"
    export = ["vectors", "export", source, "--force", "-o"]
    assert "would delete" in ctxemb(*export, source / "vocab" / "vectors")
    assert not ctxemb(*export, source / "vectors.txt")


def test_a_second_run_is_refused_until_the_first_ends(run, tmp_path):
    folder = tmp_path / "out"
    with claim_folder(folder, TEXTS, force=False) as output:
        assert "Another run" in run("pretrain", "-o", folder, "--resume")
        with output.replace() as draft:
            put(draft, {"a.out": "1"})
        assert "Another run" in run("vectors", "-o", folder, "--force")
    write(folder, {"b.out": "2"})
    assert contents(folder) == {"b.out": b"2"}


def test_a_failed_run_leaves_no_folder(tmp_path):
    assert ctxemb("vectors", "import", tmp_path / "missing.txt", "-o", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_drafts_of_a_killed_run_are_removed(tmp_path):
    drafts = [".out.0123abcd.partial/a.out", "out/.out.0123abcd.partial/a.out"]
    put(tmp_path, dict.fromkeys([*drafts, "out/.ctxemb.partial.lock"], ""))
    write(tmp_path / "out", {"a.out": "1"})
    assert contents(tmp_path) == {"out/a.out": b"1"}


def test_kept_files_stay_and_are_not_overwritten(tmp_path):
    write(tmp_path, {"a.out": "1", "part/b.out": "1"})
    write(tmp_path, {"c.out": "2"}, keep=["part"])
    put(tmp_path, {"notes": "mine"})
    with pytest.raises(CtxembError, match="notes is in the way"):
        write(tmp_path, {"notes": "3"})
    assert contents(tmp_path) == {"c.out": b"2", "part/b.out": b"1", "notes": b"mine"}


@pytest.mark.parametrize("moves", range(4))
def test_the_next_run_mends_a_kill_between_two_files(moves, tmp_path, monkeypatch):
    write(tmp_path, {"a.out": "old", "part/b.out": "old"})
    put(tmp_path, {"notes": "mine"})
    allowed, move = iter(range(moves)), folders._move

    def move_until_killed(*arguments):
        if next(allowed, None) is None:
            raise SystemExit
        move(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(folders, "_move", move_until_killed)
        write(tmp_path, {"a.out": "new", "c.out": "new"})
    with claim_folder(tmp_path, TEXTS, force=True):
        pass
    whole = {"a.out": b"old", "part/b.out": b"old"}, {"a.out": b"new", "c.out": b"new"}
    assert contents(tmp_path) == {**whole[moves >= 2], "notes": b"mine"}
