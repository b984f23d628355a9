import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from spacy_ctxemb.io.folders import files_matching
from spacy_ctxemb.io.interrupts import sigterm_as_interrupt, uninterrupted
from spacy_ctxemb.io.outputs import OutputKind, claim_folder

KIND = OutputKind("a test", lambda folder: files_matching(folder, "model"))


def handlers():
    return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)


def test_sigterm_acts_as_ctrl_c_in_the_block():
    before = handlers()
    with pytest.raises(KeyboardInterrupt), sigterm_as_interrupt():
        signal.raise_signal(signal.SIGTERM)
    assert handlers() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_held_back_and_noted(number):
    before = handlers()
    with sigterm_as_interrupt(), uninterrupted() as outer:
        assert not outer.came
        with uninterrupted() as inner:
            signal.raise_signal(number)
    assert inner.came and outer.came
    assert handlers() == before


def test_other_threads_may_use_both():
    def work():
        with sigterm_as_interrupt(), uninterrupted() as held:
            return held.came

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() is False


def test_an_interrupted_run_is_saved_beside_an_earlier_output(tmp_path):
    def save(text, interrupted):
        def write(draft):
            signal.raise_signal(signal.SIGINT)
            (draft / "model").write_text(text)

        with claim_folder(tmp_path / "out", KIND, force=True) as folder:
            return folder.save(write, interrupted=interrupted).name

    assert save("first", True) == save("whole", False) == "out"
    assert save("cut", True) == "out-interrupted"
    assert save("cut again", True) == "out-interrupted-2"
    saved = {path.name: (path / "model").read_text() for path in tmp_path.iterdir()}
    assert saved == {"out": "whole", "out-interrupted": "cut", "out-interrupted-2": "cut again"}
