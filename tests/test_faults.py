"""Every command that writes, killed at random moments and on a full disk."""

import os
import random
import resource
import shutil
import signal
import sys
import time

import pytest
import spacy

from project.benchmark.plain_elmo import write_random_elmo
from spacy_ctxemb.io.checkpoint import read_checkpoint

from .helpers import DEMO, ctxemb
from .interop.flair_models import flair_lm, trained_tagger
from .interop.test_stanza import stanza_pair
from .pretraining.test_distributed import KINDS
from .pretraining.test_flair import LINES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs fork, and Linux's rename.")

KILLS = int(os.environ.get("CTXEMB_KILLS", 4))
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


def in_child(arguments, prepare):
    """The command's message, or the signal that ended it."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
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


def killer(generator, seconds):
    """By a timer; or, as writing takes little of the time, just before a change to the disk."""
    delay, left = (
        generator.uniform(1e-4, seconds),
        [generator.choice([99, generator.randrange(16)])],
    )

    def count(event, arguments):
        is_write = event == "open" and (arguments[2] or 0) & (os.O_WRONLY | os.O_RDWR)
        if is_write or event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "ctypes.dlsym"):
            left[0] -= 1
            if left[0] < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    def prepare():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, delay if left[0] == 99 else 0)
        sys.addaudithook(count)

    return prepare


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
    command = COMMANDS[name].replace("IN/", f"{inputs}/").replace("OUT", f"{tmp_path}/out")
    arguments, generator = [*command.split(), "--force"], random.Random(0)
    assert not ctxemb(*arguments)
    began = time.monotonic()
    assert not in_child(arguments, lambda: None)
    seconds, earlier, kills = time.monotonic() - began, visible(tmp_path), 0
    message = in_child(arguments, full_disk)
    assert message.startswith("Error: ") and "too large" in message
    assert visible(tmp_path) == earlier
    while kills < KILLS:
        outcome = in_child(arguments, killer(generator, seconds))
        assert outcome in (0, signal.SIGKILL, signal.SIGALRM)
        kills += bool(outcome)
        assert {path: len(content) for path, content in visible(tmp_path).items()} == sizes(earlier)


@pytest.mark.parametrize("kind", KINDS)
def test_pretraining_resumes_to_the_same_weights(kind, inputs, tmp_path):
    options = [
        "pretrain",
        kind,
        inputs / "text.txt",
        *KINDS[kind].split(),
        "--resume",
        "--save-minutes=0",
    ]
    generator, kills, steps = random.Random(0), 0, 2 * KILLS
    assert not in_child([*options, f"--max-steps={steps}", "-o", tmp_path / "whole"], lambda: None)
    options += ["-o", tmp_path / "broken"]
    assert not in_child([*options, "--max-steps=1"], lambda: None)
    assert "too large" in in_child([*options, "--max-steps=2"], full_disk)
    while kills < KILLS:
        kills += bool(in_child([*options, f"--max-steps={steps}"], killer(generator, 1.0)))
        read_checkpoint(tmp_path / "broken")
    assert not in_child([*options, f"--max-steps={steps}"], lambda: None)
    whole, broken = (tmp_path / name / "model.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()
    assert not list(tmp_path.rglob("*.partial"))


def test_a_missing_extra_is_named(inputs, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "spacy-ctxemb[elmo]" in ctxemb("import", "elmo", "a", "b", "-o", tmp_path / "a")


def test_a_damaged_pipeline_is_named(inputs, tmp_path):
    assert not ctxemb("import", "flair-tagger", inputs / "tagger.pt", "-o", tmp_path / "a")
    model = tmp_path / "a" / "ctxemb_tagger" / "model"
    model.write_bytes(model.read_bytes()[:-50])
    with pytest.raises(ValueError, match="model is damaged or cut short"):
        spacy.load(tmp_path / "a")
