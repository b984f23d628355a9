"""Sharing cores between tasks, and batches between threads."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch

from spacy_ctxemb.predict import threads
from spacy_ctxemb.predict.threads import Combiner, side_by_side

from ..plain import run_without_torch


def test_tasks_share_the_threads_and_leave_the_callers_alone():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        assert side_by_side([torch.get_num_threads] * 2) == [2, 2]
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    "groups, files, expected",
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "max 100000"}, 1),
        ("2:cpu,cpuacct:/docker/1a\n1:pids:/", {"cpu/cpu.cfs_quota_us": "200000"}, 2),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1"}, 8),
    ],
)
def test_threads_follow_the_containers_quota(groups, files, expected, tmp_path, monkeypatch):
    for name, text in {"own": groups, "cpu/cpu.cfs_period_us": "100000", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(threads, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(threads, "_GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert threads.usable_cores() == expected

    torch.set_num_threads(8)
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    assert threads._limit_threads() == torch.get_num_threads() == 8
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert threads._limit_threads() == torch.get_num_threads() == expected


FORKING = """
import os
os.environ["OMP_NUM_THREADS"] = "4,2"
import numpy, spacy
from spacy.language import Language
from spacy_ctxemb.predict.threads import thread_count

@Language.component("count_threads")
def count_threads(doc):
    doc.cats["threads"] = thread_count()
    return doc

nlp, texts = spacy.blank("en"), ["We met in Oslo.", "It rained.", "So we left"] * 2
nlp.add_pipe("ctxemb")
nlp.add_pipe("count_threads")
here = list(nlp.pipe(texts))
forked = list(nlp.pipe(texts, n_process=2, batch_size=2))
for first, second in zip(here, forked, strict=True):
    numpy.testing.assert_allclose(first._.ctxemb, second._.ctxemb, atol=1e-5)
print(here[0].cats["threads"], forked[0].cats["threads"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="spaCy's workers are forked only on Linux.")
def test_without_torch_a_child_forked_beside_running_threads_predicts_on_one():
    assert run_without_torch(FORKING).split() == ["4", "1"]


def share_a_batch(fault):
    """Three callers wait behind a first, so they share a batch. `fault` sees each later batch."""
    combiner, batches, started = Combiner(), [], threading.Event()

    def embed(sentences):
        started.set()
        while not batches and len(combiner._waiting) < 3:
            time.sleep(0.001)
        batches.append(len(sentences))
        if len(batches) > 1:
            fault(sentences)
        return np.array([[float(word)] for sentence in sentences for word in sentence])

    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(combiner, [("0",)], embed)]
        started.wait()
        calls += [pool.submit(combiner, [(str(n),) * n], embed) for n in (1, 2, 3)]
    assert batches[:2] == [1, 3] and not combiner._is_busy
    return [
        type(call.exception()) if call.exception() else call.result().tolist() for call in calls
    ]


VECTORS = [[[0]], [[1]], [[2]] * 2, [[3]] * 3]


def test_calls_that_wait_share_one_batch():
    batches = []
    assert share_a_batch(batches.append) == VECTORS and len(batches) == 1


def test_an_error_reaches_only_the_caller_whose_text_caused_it():
    def fault(sentences):
        if ("2", "2") in sentences:
            raise MemoryError

    assert share_a_batch(fault) == [*VECTORS[:2], MemoryError, VECTORS[3]]


def test_an_interrupt_reaches_only_the_thread_that_ran_the_batch():
    def fault(sentences):
        if len(sentences) > 1:
            raise KeyboardInterrupt

    outcomes = share_a_batch(fault)
    wrong = [found for found, right in zip(outcomes, VECTORS, strict=True) if found != right]
    assert wrong == [KeyboardInterrupt]


def test_a_lone_call_that_fails_is_not_run_again():
    embed = mock.Mock(side_effect=MemoryError)
    with pytest.raises(MemoryError):
        Combiner()([("a",)], embed)
    assert embed.call_count == 1
