"""Two real processes under torchrun, on the loopback address."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
import torch

from spacy_ctxemb.io.checkpoint import read_checkpoint
from spacy_ctxemb.pretraining import optimizer

from ..helpers import ROOT, ctxemb
from .test_flair import text  # noqa: F401

# ruff: noqa: F811

KINDS = {
    "flair": "--hidden-size=12 --embedding-size=4 --batch-size=7 --sequence-length=16",
    "elmo": "--hidden-size=12 --width=6 --filters=8 --batch-words=60",
    "nlm": "--hidden-size=5 --width=4 --batch-words=60",
}
COMMON = ["--dropout=0", "--max-steps=4", "--clip=0.1"]


def plain_step(self, number, rate):
    """Adam would turn the rounding in a gradient of zero into a step, and hide a wrong scale."""
    for parameter in self.parameters.values():
        parameter.data -= 0 if parameter.grad is None else parameter.grad
        parameter.grad = None


def train_all(text, folder):
    for kind, options in KINDS.items():
        assert not ctxemb(
            "pretrain",
            kind,
            text,
            "-o",
            f"{folder}/{kind}",
            *options.split(),
            *COMMON[:2],
            "--clip=9",
        )


@contextmanager
def torchrun(*arguments):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--max-restarts=1",
    ]
    command += [
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        "-m",
    ]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen([*command, *map(str, arguments)], env=environment, cwd=ROOT) as run:
        try:
            yield run
        finally:
            run.terminate()


def test_two_processes_make_the_updates_of_one(text, tmp_path, monkeypatch):
    with torchrun(__name__, text, tmp_path / "two") as run:
        monkeypatch.setattr(optimizer.RotatedAdam, "step", plain_step)
        train_all(text, tmp_path / "one")
        assert run.wait(150) == 0
    for kind in KINDS:
        one, two = (read_checkpoint(tmp_path / name / kind).tensors for name in ("one", "two"))
        torch.testing.assert_close(one, two, atol=1e-4, rtol=0)


def test_the_run_goes_on_after_a_lost_worker(text, tmp_path):
    options = [
        "pretrain",
        "flair",
        text,
        *KINDS["flair"].split(),
        "--max-steps=60",
        "--dropout=0",
        "--resume",
    ]
    scores = tmp_path / "two" / "training" / "scores.json"

    def held_out(path=scores):
        return json.loads(path.read_text()) if path.exists() else {"steps": 0}

    with torchrun("spacy_ctxemb", *options, "--save-minutes=0", "-o", tmp_path / "two") as run:
        while held_out()["steps"] < 5 and run.poll() is None:
            time.sleep(0.005)
        psutil.Process(run.pid).children()[-1].send_signal(signal.SIGKILL)
        assert held_out()["steps"] < 60
        assert run.wait(150) == 0
    assert not ctxemb(*options, "-o", tmp_path / "one")
    alone = held_out(tmp_path / "one" / "training" / "scores.json")
    assert held_out()["steps"] == 60
    assert held_out()["held_out"]["forward"] == pytest.approx(
        alone["held_out"]["forward"], rel=0.02
    )


@pytest.mark.parametrize("kind", KINDS)
def test_mixed_precision_scores_like_float32(kind, text, tmp_path, device):
    for name, extra in (("exact", []), ("mixed", ["--mixed-precision"])):
        options = [*KINDS[kind].split(), *COMMON, *extra, "--gpu-id", 0 if device == "cuda" else -1]
        assert not ctxemb("pretrain", kind, text, "-o", tmp_path / name, *options)
    exact, mixed = (
        json.loads((tmp_path / n / "training" / "scores.json").read_text())["held_out"]
        for n in ("exact", "mixed")
    )
    assert mixed != exact and mixed["forward"] == pytest.approx(exact["forward"], rel=0.02)


if __name__ == "__main__":
    optimizer.RotatedAdam.step = plain_step
    train_all(*sys.argv[1:])
