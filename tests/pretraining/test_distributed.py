"""Real processes under torchrun's agents, on the loopback address.

Agents and workers are forked from one server process, so the library is imported only once.
"""

import multiprocessing
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from torch.distributed import HashStore
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from spacy_ctxemb.io.checkpoint import read_checkpoint
from spacy_ctxemb.pretraining.distributed import _agree_on_a_name
from spacy_ctxemb.pretraining.optimizer import RotatedAdam

from ..helpers import ctxemb
from .tiny import KINDS, before_step, command, report

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs fork, and 127.0.0.2.")

# Only a test that hangs waits this long.
PATIENCE = 200


def run_agent(machine, backend, port, machines, processes, work, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    config = LaunchConfig(
        machines,
        machines,
        processes,
        run_id="test",
        rdzv_backend=backend,
        rdzv_endpoint=f"127.0.0.1:{port}",
        # On a busy processor, a late heartbeat must not pass for a lost machine.
        rdzv_configs={"rank": machine, "is_host": not machine, "keep_alive_interval": PATIENCE},
        max_restarts=2,
        start_method="fork",
        local_addr=f"127.0.0.{machine + 1}",  # With c10d, the addresses order the ranks.
    )
    # An agent inspects its stack for every log line, which is slow with so many modules loaded.
    with mock.patch("inspect.stack", list):
        elastic_launch(config, work)(*arguments)


@contextmanager
def torchrun(work, *arguments, machines, processes=1, backend="static"):
    """Yields a function that starts one machine's agent, whose workers each call `work`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, f"{__package__}.warm_up"])
    agents = []
    # While this socket is bound, the system gives its port to nobody else. It never listens.
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))

    def start(machine):
        settings = backend, reserved.getsockname()[1], machines, processes, work, arguments
        agents.append(context.Process(target=run_agent, args=(machine, *settings)))
        agents[-1].start()
        return agents[-1]

    try:
        yield start
    finally:
        for agent in agents:
            agent.terminate()
            agent.join()
        reserved.close()


def exit_code(agent):
    agent.join(PATIENCE)
    return agent.exitcode


def plain_step(self, number, rate):
    """Adam would turn the rounding in a gradient of zero into a step, and hide a wrong scale."""
    for parameter in self.module.parameters():
        parameter.data -= 0 if parameter.grad is None else parameter.grad
        parameter.grad = None


def plain_command(kind, text, folder):
    return command(
        kind, text, folder / kind, "--dropout=0", "--max-steps=4", "--clip=9", "--resume"
    )


def train_all_with_a_ctrl_c(text, folder):
    RotatedAdam.step = plain_step
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ["RANK"] == "1":
        before_step(setattr, 2, lambda: signal.raise_signal(signal.SIGINT))
    for kind in KINDS:
        assert ctxemb(*plain_command(kind, text, folder)) == 130
        assert not ctxemb(*plain_command(kind, text, folder))


def test_two_processes_stop_together_and_make_the_updates_of_one(text, tmp_path, monkeypatch):
    monkeypatch.setattr(RotatedAdam, "step", plain_step)
    with torchrun(
        train_all_with_a_ctrl_c, text, tmp_path / "two", machines=1, processes=2
    ) as start:
        agent = start(0)
        for kind in KINDS:
            assert not ctxemb(*plain_command(kind, text, tmp_path / "one"))
        assert exit_code(agent) == 0
    for kind in KINDS:
        one, two = (read_checkpoint(tmp_path / name / kind).tensors for name in ("one", "two"))
        torch.testing.assert_close(one, two, atol=1e-4, rtol=0)


def saving_command(text, output):
    options = "--max-steps=6", "--dropout=0", "--resume", "--save-minutes=0"
    return command("flair", text, output, *options)


def train_with_a_loss(text, folder, whole_machine):
    """At step 4 of the first attempt, rank 1 dies. Each attempt notes its count of restarts."""
    rank, notes = os.environ["RANK"], folder / f"rank-{os.environ['RANK']}"

    def fail():
        if rank == "1":
            if whole_machine:
                os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        elif not whole_machine:
            time.sleep(PATIENCE)  # In a long step, its agent stops it before it can fail.

    if not notes.exists():
        before_step(setattr, 4, fail)
    with notes.open("a") as stream:
        stream.write(os.environ["TORCHELASTIC_RESTART_COUNT"])
    assert not ctxemb(*saving_command(text, folder / "two"))


@pytest.mark.parametrize("whole_machine", [False, True], ids=["worker", "machine"])
def test_two_machines_go_on_after_one_restarts(whole_machine, text, tmp_path):
    """Either way, the two machines end with different counts of restarts."""
    # c10d notices a lost machine only by the clock, and only c10d restarts the other's workers.
    backend = "static" if whole_machine else "c10d"
    arguments = train_with_a_loss, text, tmp_path, whole_machine
    with torchrun(*arguments, machines=2, backend=backend) as start:
        first, second = start(0), start(1)
        assert not ctxemb(*saving_command(text, tmp_path / "one"))
        if whole_machine:
            assert exit_code(second) == -signal.SIGKILL
            second = start(1)
        assert (exit_code(first), exit_code(second)) == (0, 0)
    counts = [(tmp_path / f"rank-{rank}").read_text() for rank in (0, 1)]
    assert counts == (["01", "00"] if whole_machine else ["00", "01"])
    one, two = report(tmp_path / "one"), report(tmp_path / "two")
    assert two["steps"] == 6
    assert two["held_out"]["forward"] == pytest.approx(one["held_out"]["forward"], rel=1e-3)


def test_each_attempt_gets_a_new_name_from_a_store_that_holds_the_old_ones():
    store, names = HashStore(), []
    store.set("ctxemb/question/2", "of a process that died while it waited")
    for ranks in ([0, 1, 2], [2, 1, 0]):
        with ThreadPoolExecutor(3) as pool:
            names.append(set(pool.map(lambda rank: _agree_on_a_name(store, rank, 3), ranks)))
    assert [len(agreed) for agreed in names] == [1, 1] and names[0] != names[1]
