"""Training with `--gpu-id 0`, and holding each result to what a CPU makes of it.

`make test-gpu` runs this at real size, and `make test-gpu DEVICE=simulated` at a tiny one. The
transformer has random weights, so nothing is downloaded.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
import spacy
import srsly
from spacy.cli import app as spacy_app
from spacy.language import Language
from spacy.tokens import Doc, DocBin
from thinc.api import use_ops
from typer.main import get_command

from spacy_ctxemb import set_precision
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.nn import updates
from spacy_ctxemb.tasks import TASKS
from spacy_ctxemb.templates import presets

from ..helpers import DEMO, HEADS, ctxemb, frame_examples, intent_examples, on_host
from ..test_contract import assert_same, labelled_examples
from ..tiny_transformers import save_tiny_transformer

PRESETS = ["small", "balanced"]
EXAMPLES = {"srl": frame_examples, "intent": intent_examples}
EXAMPLES |= {task: row[-1] for task, row in HEADS.items()}
TEXTS = (DEMO / "texts.txt").read_text().splitlines()[-12:]
# That of DistilRoBERTa, which `balanced` downloads.
REAL_SHAPE = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "num_hidden_layers": 6,
    "vocab_size": 50_265,
    "max_position_embeddings": 514,
    "initializer_range": 0.02,
}
WITHOUT_A_GPU = """
import sys, spacy, torch
assert not torch.cuda.is_available()
nlp = spacy.load(sys.argv[1], config={"vars.precision": "float32"})
spacy.tokens.DocBin(docs=nlp.pipe(sys.argv[3:]), store_user_data=True).to_disk(sys.argv[2])
"""


@pytest.fixture(scope="module")
def is_real_size(request):
    return request.config.getoption("--real-size")


@pytest.fixture(scope="module")
def transformer(is_real_size, tmp_path_factory):
    """It has a head, so that it can be a teacher too."""
    shape = REAL_SHAPE if is_real_size else {"num_hidden_layers": 6}
    folder, head = tmp_path_factory.mktemp("transformer"), "AutoModelForTokenClassification"
    tags = dict(enumerate(["O", "B-PER", "I-PER"]))
    return save_tiny_transformer(folder, "roberta", head, id2label=tags, **shape)


@pytest.fixture(autouse=True)
def no_download(transformer, monkeypatch):
    monkeypatch.setattr(presets.Transformer, "name_for", lambda self, lang: transformer)


@pytest.fixture
def steps(is_real_size):
    return 60 if is_real_size else 2


@pytest.fixture
def on_the_gpu(is_real_size, monkeypatch):
    """Runs a command, which must choose the GPU by itself, update weights only there, and learn."""
    are_on_gpu, losses, update, update_pipeline = [], [], updates.update, Language.update

    def noting_devices(optimizer, module, *others):
        are_on_gpu.extend(parameter.is_cuda for parameter in module.parameters())
        update(optimizer, module, *others)

    def noting_losses(nlp, *args, losses=None, seen=losses, **kwargs):
        before = sum((losses or {}).values())
        totals = update_pipeline(nlp, *args, losses=losses, **kwargs)
        seen.append(sum(totals.values()) - before)
        return totals

    def run(command, *arguments):
        del are_on_gpu[:], losses[:]
        with use_ops("cpu"):
            assert command(*arguments, "--gpu-id", 0) is None
        assert are_on_gpu and all(are_on_gpu)
        assert np.isfinite(losses).all()
        if is_real_size:
            assert np.mean(losses[-10:]) < np.mean(losses[:10])

    monkeypatch.setattr(updates, "update", noting_devices)
    monkeypatch.setattr(Language, "update", noting_losses)
    return run


def spacy_command(*arguments):
    return get_command(spacy_app).main(list(map(str, arguments)), standalone_mode=False)


def unlabelled(nlp, docs):
    """Copies that have only what a component is given: the words, and which two texts they are."""
    copies = [
        Doc(nlp.vocab, [t.text for t in doc], [bool(t.whitespace_) for t in doc]) for doc in docs
    ]
    for doc, copy in zip(docs, copies, strict=True):
        if "pair" in doc.spans:
            copy.spans["pair"] = [copy[span.start : span.end] for span in doc.spans["pair"]]
    return copies


def outputs(nlp, docs):
    return on_host(nlp.pipeline[-1][1].model.predict(unlabelled(nlp, docs))).ravel()


def assert_the_gpu_predicts_as_the_cpu(folder, docs):
    """In float32 the answers are the same. In the preset's precision, the scores are near."""
    with use_ops("cpu"):
        set_precision(nlp := spacy.load(folder), "float32")
        expected, exact = list(nlp.pipe(unlabelled(nlp, docs))), outputs(nlp, docs)
    nlp = spacy.load(folder)
    assert np.linalg.norm(outputs(nlp, docs) - exact) < 0.03 * np.linalg.norm(exact)
    set_precision(nlp, "float32")
    assert_same(nlp.pipe(unlabelled(nlp, docs)), expected, error=1e-3)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("task", TASKS)
def test_spacy_train(task, preset, on_the_gpu, steps, tmp_path):
    blank, config, data = spacy.blank("en"), tmp_path / "config.cfg", tmp_path / "data.spacy"
    docs = list(read_docs(EXAMPLES.get(task, labelled_examples)(blank), blank, ReadOptions(task)))
    DocBin(docs=docs).to_disk(data)
    assert ctxemb("init-config", config, "--task", task, "--preset", preset, "--gpu") is None
    options = ["--paths.train", data, "--paths.dev", data, "--output", tmp_path / "out"]
    options += ["--training.max_steps", steps, "--training.eval_frequency", steps]
    on_the_gpu(spacy_command, "train", config, *options)
    assert_the_gpu_predicts_as_the_cpu(tmp_path / "out" / "model-last", docs)


@pytest.mark.parametrize("preset", PRESETS)
def test_train_and_distill(preset, on_the_gpu, steps, tmp_path):
    teacher, student = tmp_path / "teacher", tmp_path / "student"
    options = ["--preset", preset, "--max-steps", steps, "--output", teacher]
    on_the_gpu(ctxemb, "train", DEMO / "train.conll", *options)
    options = ["--train", DEMO / "dev.conll", "--max-steps", steps, "--output", student]
    on_the_gpu(ctxemb, "distill", teacher, DEMO / "texts.txt", *options)
    for folder in (teacher, student):
        assert_the_gpu_predicts_as_the_cpu(folder, list(spacy.blank("en").pipe(TEXTS)))


@pytest.mark.parametrize("preset", PRESETS)
def test_distill_from_hugging_face(preset, transformer, on_the_gpu, steps, tmp_path):
    options = ["--config", preset, "--max-steps", steps, "--output", tmp_path / "student"]
    on_the_gpu(ctxemb, "distill", transformer, DEMO / "texts.txt", *options)
    assert_the_gpu_predicts_as_the_cpu(tmp_path / "student", list(spacy.blank("en").pipe(TEXTS)))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("task, data", [("ner", "dev.conll"), ("textcat", "tickets.csv")])
def test_review(task, data, preset, on_the_gpu, steps, tmp_path):
    options = ["--task", task, "--preset", preset, "--folds", 2, "--max-steps", steps]
    on_the_gpu(ctxemb, "review", DEMO / data, *options, "--output", tmp_path / "ranking.jsonl")
    assert list(srsly.read_jsonl(tmp_path / "ranking.jsonl"))


def test_what_a_gpu_has_trained_loads_without_one(transformer, on_the_gpu, steps, tmp_path):
    saved, found = tmp_path / "model", tmp_path / "found.spacy"
    options = ["--preset", "accurate", "--transformer", transformer]
    options += ["--max-steps", steps, "--output", saved]
    on_the_gpu(ctxemb, "train", DEMO / "dev.conll", "--dev", DEMO / "dev.conll", *options)
    command = [sys.executable, "-c", WITHOUT_A_GPU, saved, found, *TEXTS]
    subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True, timeout=600)
    set_precision(nlp := spacy.load(saved), "float32")
    assert_same(DocBin().from_disk(found).get_docs(nlp.vocab), nlp.pipe(TEXTS), error=1e-3)
