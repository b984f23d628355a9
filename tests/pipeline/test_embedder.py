import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Doc

from spacy_ctxemb import CtxembError

from ..helpers import arch


def make(**config):
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb", config=config)
    return nlp


def test_works_straight_after_add_pipe():
    doc = make()("the bank of the river and the bank")
    vectors = doc._.ctxemb
    assert vectors.shape == (8, 1024) and not vectors.flags.writeable
    np.testing.assert_array_equal(doc[1]._.ctxemb, vectors[1])
    np.testing.assert_allclose(doc[1:4]._.ctxemb, vectors[1:4].mean(axis=0), atol=1e-6)
    assert not np.allclose(vectors[1], vectors[7], atol=0.01)
    assert Doc(doc.vocab, words=["unprocessed"])._.ctxemb is None


def test_random_weights_are_the_same_everywhere_and_leave_the_seed_alone():
    def draw():
        return random.random(), np.random.random(), torch.rand(1).item()

    pipelines = [make(model=arch("CharCNN")) for _ in range(3)]
    spacy.util.fix_random_seed(5)
    expected = draw()
    spacy.util.fix_random_seed(5)
    with ThreadPoolExecutor(4) as pool:
        results = [doc._.ctxemb for doc in pool.map(pipelines[0], ["a cat"] * 4)]
    assert draw() == expected
    results.append(pipelines[1]("a cat")._.ctxemb)
    results.append(pickle.loads(pickle.dumps(pipelines[2]))("a cat")._.ctxemb)
    assert all(np.array_equal(result, results[0]) for result in results)


def test_a_second_instance_has_its_own_attribute(lm_path):
    nlp = make(model=arch("Flair", source=lm_path))
    nlp.add_pipe("ctxemb", "spelling", config={"model": arch("CharCNN", width=5), "attr": "chars"})
    doc = nlp("a cat")
    assert (doc._.ctxemb.shape, doc[0]._.chars.shape) == ((2, 24), (5,))
    Doc.set_extension("in_use", default=1, force=True)
    with pytest.raises(CtxembError, match="in use"):
        make(attr="in_use")


def test_retokenising_makes_the_getters_raise(lm_path):
    nlp = make(model=arch("Flair", source=lm_path))
    doc = nlp("New York is big")
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[:2])
    for item in (doc, doc[2], doc[1:]):
        with pytest.raises(CtxembError, match="retokenised"):
            _ = item._.ctxemb
    assert len(nlp(doc)._.ctxemb) == 3


def test_white_space_does_not_dilute_a_span(lm_path):
    nlp = make(model=arch("Flair", source=lm_path))
    np.testing.assert_allclose(nlp("New\nYork")[:]._.ctxemb, nlp("New York")[:]._.ctxemb, atol=1e-6)


def test_standardize_takes_its_sample_from_initialize(lm_path):
    nlp = make(model=arch("Flair", source=lm_path, standardize=True))
    doc = nlp.make_doc("Words to measure the columns on")
    nlp.initialize(lambda: [spacy.training.Example(doc, doc)])
    assert np.abs(nlp(doc.text)._.ctxemb.mean(axis=0)).max() < 1e-5


SERVER = """
import os, signal, sys, threading, time, spacy, torch
nlp = spacy.blank("en")
nlp.add_pipe("ctxemb")
for threads in (2, 4):
    torch.set_num_threads(threads)
    expected = nlp("a cat")._.ctxemb
    if not (child := os.fork()):
        signal.alarm(120)
        sys.exit(int(abs(nlp("a cat")._.ctxemb - expected).max() > 1e-5))
    assert os.waitpid(child, 0)[1] == 0

def outlive_the_main_thread():
    time.sleep(0.5)
    print(nlp("a cat")._.ctxemb.shape)

threading.Thread(target=outlive_the_main_thread).start()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")
def test_forked_workers_exit_and_late_threads_work():
    done = subprocess.run([sys.executable, "-c", SERVER], capture_output=True, text=True)
    assert done.stdout.strip() == "(2, 1024)", done.stderr
