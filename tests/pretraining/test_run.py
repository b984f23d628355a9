"""What every kind of pretraining run shares: its folder, its interruptions and its precision."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from torch.nn.utils import parameters_to_vector

from spacy_ctxemb import CtxembWarning
from spacy_ctxemb.io.folders import files_matching
from spacy_ctxemb.nn.pretrained import load_nlm
from spacy_ctxemb.pretraining.nlm import pretrain_nlm
from spacy_ctxemb.pretraining.optimizer import RotatedAdam

from ..helpers import ctxemb
from .tiny import KINDS, LINES, before_step, command, report, weights


@pytest.fixture
def press_ctrl_c():
    """A shell starts a background job with this signal ignored, so the usual handler is set."""
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, former) is signal.default_int_handler


@pytest.mark.parametrize("kind", KINDS)
def test_ctrl_c_saves_the_step_and_resuming_equals_an_unbroken_run(
    kind, text, tmp_path, press_ctrl_c, monkeypatch, capsys
):
    assert not ctxemb(*command(kind, text, tmp_path / "whole", "--max-steps=5"))
    before_step(monkeypatch.setattr, 3, press_ctrl_c)
    stopped = command(kind, text, tmp_path / "stopped", "--max-steps=5", "--resume")
    assert ctxemb(*stopped) == 130
    assert "Step 3 is saved. Pass --resume" in capsys.readouterr().out
    assert not ctxemb(*stopped)  # A run that began again would meet Ctrl-C again.
    assert weights(tmp_path / "stopped") == weights(tmp_path / "whole")


@pytest.mark.parametrize("kind", KINDS)
def test_a_finished_run_holds_no_text_and_resuming_reads_it_again(kind, tmp_path):
    (text := tmp_path / "vrakmuth.txt").write_text("\n".join(f"{line} Zyqwoxel" for line in LINES))
    assert not ctxemb(*command(kind, text, tmp_path / "whole", "--max-steps=5"))
    assert not ctxemb(*command(kind, text, tmp_path / "parts", "--max-steps=2"))
    assert not ctxemb(*command(kind, text, tmp_path / "parts", "--max-steps=5", "--resume"))
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")
    found = {
        file.name
        for file in files_matching(tmp_path / "parts", "**/*")
        if re.search(b"qwox|xowq|vrakmuth", file.read_bytes())
    }
    # A model of words must list its vocabulary.
    assert found == (set() if kind == "flair" else {"config.json"})


def test_the_texts_may_come_from_a_glob(text, tmp_path):
    listed = pretrain_nlm([text], tmp_path / "listed", max_steps=1)
    assert pretrain_nlm(text.parent.glob(text.name), tmp_path / "found", max_steps=1) == listed


def test_a_finished_run_goes_on_alike_without_its_validation_file(text, tmp_path):
    (valid := tmp_path / "valid.txt").write_text("The owl saw a cat.")
    pretrain_nlm([text], tmp_path / "whole", valid=valid, max_steps=4)
    pretrain_nlm([text], tmp_path / "parts", valid=valid, max_steps=2)
    with pytest.warns(CtxembWarning, match="scores are on seen text"):
        pretrain_nlm([text], tmp_path / "parts", resume=True, max_steps=4)
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")


def test_force_keeps_the_earlier_model_until_the_new_one_is_complete(text, tmp_path, monkeypatch):
    folder, beside = tmp_path / "lm", tmp_path / "lm-interrupted"
    assert not ctxemb(*command("nlm", text, folder, "--max-steps=1"))
    before = weights(folder)
    before_step(monkeypatch.setattr, 2, lambda: signal.raise_signal(signal.SIGTERM))
    assert ctxemb(*command("nlm", text, folder, "--max-steps=4", "--force")) == 130
    assert weights(folder) == before != weights(beside) and load_nlm(beside)
    assert not ctxemb(*command("nlm", text, folder, "--max-steps=4", "--resume"))
    assert report(folder)["steps"] == 4 and not beside.exists()


def test_a_second_ctrl_c_stops_at_once(text, tmp_path, press_ctrl_c, monkeypatch):
    before_step(monkeypatch.setattr, 2, lambda: [press_ctrl_c(), press_ctrl_c()])
    with pytest.raises(KeyboardInterrupt):
        pretrain_nlm([text], tmp_path / "lm", max_steps=3)
    assert not (tmp_path / "lm" / "training" / "state.safetensors").exists()


def test_a_programs_own_handler_is_left_alone(text, tmp_path, press_ctrl_c, monkeypatch):
    heard = []
    before_step(monkeypatch.setattr, 1, press_ctrl_c)
    former = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        assert not ctxemb(*command("nlm", text, tmp_path / "lm", "--max-steps=2"))
    finally:
        signal.signal(signal.SIGINT, former)
    assert heard == [signal.SIGINT] and report(tmp_path / "lm")["steps"] == 2


def test_a_second_run_into_the_folder_is_refused(text, tmp_path, monkeypatch):
    messages = []

    def start_others():
        with ThreadPoolExecutor(1) as pool:
            for option in ("--resume", "--force"):
                other = command("nlm", text, tmp_path / "lm", option)
                messages.append(pool.submit(ctxemb, *other).result())

    before_step(monkeypatch.setattr, 2, start_others)
    assert not ctxemb(*command("nlm", text, tmp_path / "lm", "--max-steps=3"))
    assert ["Another run is writing" in message for message in messages] == [True, True]
    assert report(tmp_path / "lm")["steps"] == 3


@pytest.mark.parametrize("from_inside", [False, True])
def test_force_replaces_only_the_earlier_run(from_inside, text, tmp_path, monkeypatch):
    folder = tmp_path / "lm"
    assert not ctxemb(*command("flair", text, folder, "--max-steps=2"))
    (folder / "tagger").mkdir()
    others = [folder / name for name in ("notes.txt", "tagger/model", "training/log", "own.txt")]
    for file in others:
        file.write_bytes(text.read_bytes())
    monkeypatch.chdir(folder if from_inside else tmp_path)
    output = "." if from_inside else folder
    assert not ctxemb(*command("nlm", others[-1], output, "--max-steps=1", "--force"))
    assert load_nlm(folder) and report(folder)["steps"] == 1
    assert all(file.read_bytes() == text.read_bytes() for file in others)
    assert "would delete" in ctxemb(*command("nlm", text, output, "--force", "--init-from", folder))


def test_resume_spares_a_model_whose_run_was_deleted(text, tmp_path):
    arguments = command("nlm", text, tmp_path / "lm", "--max-steps=1", "--resume")
    assert not ctxemb(*arguments)
    (tmp_path / "lm" / "training").rename(tmp_path / "elsewhere")
    before = weights(tmp_path / "lm")
    assert "no run to resume" in ctxemb(*arguments, "--seed=1")
    assert weights(tmp_path / "lm") == before


def test_resume_names_a_file_that_is_cut_short_or_missing(
    text, tmp_path, press_ctrl_c, monkeypatch
):
    arguments = command("nlm", text, tmp_path / "lm", "--resume")
    before_step(monkeypatch.setattr, 2, press_ctrl_c)
    assert ctxemb(*arguments, "--max-steps=3", "--save-minutes=0") == 130
    before, training = weights(tmp_path / "lm"), tmp_path / "lm" / "training"
    for name in ("text.bin", "offsets.bin", "state.safetensors", "corpus.json", "run.json"):
        whole = (training / name).read_bytes()
        for content in (whole[:-8], b"", *[None] * (name != "run.json")):
            (training / name).unlink() if content is None else (training / name).write_bytes(
                content
            )
            message = ctxemb(*arguments, "--max-steps=3")
            assert "is damaged" in message and name in message and "--init-from" in message
        (training / name).write_bytes(whole)
    assert weights(tmp_path / "lm") == before
    assert not ctxemb(*arguments, "--max-steps=3")


@pytest.mark.parametrize("kind", KINDS)
def test_mixed_precision_scores_like_float32(kind, text, tmp_path, device, monkeypatch):
    """The first gradient shows that bfloat16 was used. The scores cannot: after a few steps they
    differ in the seventh digit, so rounding makes them equal on some numbers of threads."""
    gradients, step = {}, RotatedAdam.step

    def recording_step(optimizer, number, rate):
        if number == 1:
            for each in optimizer.module.parameters():
                gradients[name].append((0 * each if each.grad is None else each.grad).clone())
        step(optimizer, number, rate)

    monkeypatch.setattr(RotatedAdam, "step", recording_step)
    options = ["--dropout=0", "--max-steps=4", "--gpu-id", 0 if device == "cuda" else -1]
    options += ["--direction=forward"] * (kind == "flair")  # Two would record in either order.
    for name, extra in (("exact", []), ("mixed", ["--mixed-precision"])):
        gradients[name] = []
        assert not ctxemb(*command(kind, text, tmp_path / name, *options, *extra))
    exact, mixed = (parameters_to_vector(parts) for parts in gradients.values())
    # A rounding errs by up to 2**-8 in bfloat16 and 2**-24 in float32, and a gradient has passed
    # through a handful of products.
    assert 2**-16 < (mixed - exact).norm() / exact.norm() < 5 * 2**-8
    exact, mixed = (report(tmp_path / name)["held_out"]["forward"] for name in gradients)
    assert mixed == pytest.approx(exact, rel=0.02)
