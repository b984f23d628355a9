"""Every command that writes, killed and on a full disk.

A killed process leaves the disk as it was at that moment. So these tests look at the disk before
each change that a command makes to it, which covers every moment for a kill, and no clock.
"""

import os
import resource
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest
import spacy
import torch
from tqdm import tqdm

from spacy_ctxemb.io.checkpoint import read_checkpoint

from .helpers import DEMO, ctxemb
from .interop.flair_models import flair_lm, trained_tagger
from .interop.test_stanza import stanza_pair
from .plain_elmo import write_random_elmo
from .pretraining.tiny import KINDS, LINES, command, weights

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs fork, and Linux's rename.")

CHANGES = ("os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir", "ctypes.dlsym")
COMMANDS = {
    "convert": f"convert {DEMO}/dev.conll OUT.spacy",
    "init-config": "init-config OUT",
    "import-flair": "import flair IN/f.pt -o OUT",
    "import-stanza": "import stanza IN/forward_charlm/newswiki.pt -o OUT",
    "import-elmo": "import elmo IN/options.json IN/weights.hdf5 -o OUT",
    "import-tagger": "import flair-tagger IN/tagger.pt -o OUT",
    "export-flair": "export flair IN/lm -o OUT",
    "vectors-train": "vectors train IN/text.txt -o OUT --method window --epochs 1 --width 8",
    "vectors-import": "vectors import IN/glove.txt -o OUT",
    "vectors-export": "vectors export IN/v -o OUT",
    "vectors-bias": "vectors bias IN/v -o OUT",
    "vectors-plot": "vectors plot IN/v she he cat -o OUT.svg",
    "vectors-map": "vectors map IN/v IN/features.csv -o OUT",
    "errors": f"errors IN/v {DEMO}/dev.conll --html OUT",
}


@pytest.fixture(scope="module")
def inputs(lm_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(lm_path, folder / "lm")
    flair_lm().save(folder / "f.pt")
    trained_tagger(["words", "forward"], steps=0).save(folder / "tagger.pt")
    stanza_pair(folder)
    write_random_elmo(folder, 8, 4, [[1, 2]], 1)
    (folder / "text.txt").write_text("\n".join(LINES))
    (folder / "glove.txt").write_text("she 1.1 1.3 0.1\nhe -1.1 1.3 0.2\ncat 0.2 0.1 1.7\n")
    (folder / "features.csv").write_text("she,1,0\nhe,0,1\n" * 5)
    assert not ctxemb("vectors", "import", folder / "glove.txt", "-o", folder / "v")
    return folder


@pytest.fixture
def one_thread():
    """A forked child has one thread, and the last digits of a sum depend on that number."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def in_child(arguments, prepare):
    """Run a command in a forked process. Returns its message, or the signal that ended it."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            # tqdm's own lock is shared with the parent. A child that died with it would hang
            # every later progress bar.
            tqdm.set_lock(threading.RLock())
            prepare()
            os.write(writer, str(ctxemb(*arguments) or "").encode())
        except BaseException as error:
            os.write(writer, f"Traceback: {error!r}".encode())
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as stream:
        message = stream.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return message or -status


def before_each_change(look):
    """Prepares a child to call `look(event, path)` whenever it is about to change the disk."""
    looking = threading.Lock()

    def hook(event, arguments):
        is_write = event == "open" and (arguments[2] or 0) & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in CHANGES) and looking.acquire(blocking=False):
            try:
                look(event, str(arguments[0]))
            finally:
                looking.release()

    return lambda: sys.addaudithook(hook)


def die_before_renaming(event, path):
    if event == "os.rename":
        os.kill(os.getpid(), signal.SIGKILL)


def full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115


def visible(folder):
    files = (p.relative_to(folder) for p in folder.rglob("*") if p.is_file())
    return {p: (folder / p).read_bytes() for p in files if ".partial" not in str(p)}


def sizes(contents):
    """Some outputs hold a time, or the seconds that they took."""
    return {name: pytest.approx(len(content), abs=8) for name, content in contents.items()}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_earlier_output_stays_whole(name, inputs, tmp_path):
    line = COMMANDS[name].replace("IN/", f"{inputs}/").replace("OUT", f"{tmp_path}/out")
    arguments = [*line.split(), "--force"]
    assert not ctxemb(*arguments)
    earlier = visible(tmp_path)
    message = in_child(arguments, full_disk)
    assert message.startswith("Error: ") and "too large" in message
    assert visible(tmp_path) == earlier
    assert in_child(arguments, before_each_change(die_before_renaming)) == signal.SIGKILL
    assert visible(tmp_path) == earlier

    def check(event, path):
        # Opening a file in its place would empty it, for a moment that no hook can see.
        is_in_place = event == "open" and Path(path) in [tmp_path / file for file in earlier]
        found = {file: len(content) for file, content in visible(tmp_path).items()}
        if is_in_place or found != sizes(earlier):
            print(f"Not whole at {event} {path}: {found}", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    assert not in_child(arguments, before_each_change(check))
    assert {file: len(content) for file, content in visible(tmp_path).items()} == sizes(earlier)


@pytest.mark.parametrize("kind", KINDS)
def test_pretraining_resumes_to_the_same_weights(kind, inputs, tmp_path, one_thread):
    def run_in(folder, *options):
        usual = "--resume", "--save-minutes=0", "--max-steps=2", "--dropout=0.2"
        return command(kind, inputs / "text.txt", folder, *usual, *options)

    whole, broken, moments = tmp_path / "whole", tmp_path / "broken", tmp_path / "moments"
    assert not ctxemb(*run_in(broken, "--max-steps=1"))
    assert "too large" in in_child(run_in(broken), full_disk)
    assert in_child(run_in(broken), before_each_change(die_before_renaming)) == signal.SIGKILL
    read_checkpoint(broken)
    moments.mkdir()
    seen = []

    def copy_if_new(event, path):
        if whole.exists() and (state := visible(whole)) not in seen:
            seen.append(state)
            shutil.copytree(whole, moments / str(len(seen)))

    assert not in_child(run_in(whole), before_each_change(copy_if_new))
    folders = list(moments.iterdir())
    assert len(folders) >= 7
    for folder in [broken, *folders]:
        assert not ctxemb(*run_in(folder))
        assert weights(folder) == weights(whole)
        assert not list(folder.rglob("*.partial"))


def test_a_missing_extra_is_named(inputs, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "spacy-ctxemb[elmo]" in ctxemb("import", "elmo", "a", "b", "-o", tmp_path / "a")


def test_a_damaged_pipeline_is_named(inputs, tmp_path):
    assert not ctxemb("import", "flair-tagger", inputs / "tagger.pt", "-o", tmp_path / "a")
    model = tmp_path / "a" / "ctxemb_tagger" / "model"
    model.write_bytes(model.read_bytes()[:-50])
    with pytest.raises(ValueError, match="model is damaged or cut short"):
        spacy.load(tmp_path / "a")
