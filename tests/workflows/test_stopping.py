"""`train` loses nothing to Ctrl-C, SIGTERM or a full disk."""

import errno
import itertools
import json
import signal
import tempfile

import pytest
import spacy

from spacy_ctxemb.pipeline.tagger import SequenceTagger
from spacy_ctxemb.pipeline.textcat import TextClassifier
from spacy_ctxemb.workflows.train import scoring

from ..helpers import ctxemb, labelled
from .corpora import entity_records, shrink_presets, topic_records

TEXT = "Eve was in Rome on Monday at noon"
FOUND = [("Eve", "PER"), ("Rome", "LOC"), ("Monday", "DAY")]


@pytest.fixture
def train(monkeypatch, tmp_path):
    shrink_presets(monkeypatch)

    def run(*options, task="ner"):
        records = [{"text": text, "label": own["entities"]} for text, own in entity_records(30)]
        records = records if task == "ner" else topic_records(30)
        (data := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, records)))
        usual = ["--task", task, "--preset", "small", "--lang", "en", "--max-steps", 24]
        return ctxemb("train", data, "-o", tmp_path / "out", *usual, *options)

    return run


@pytest.fixture
def signal_in(monkeypatch):
    """Send a real signal at the start of one call of a function."""
    # A shell starts a background job with Ctrl-C ignored.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)

    def arrange(owner, name, call=0, number=signal.SIGINT):
        function, calls = getattr(owner, name), itertools.count()

        def signalling(*arguments, **settings):
            if next(calls) == call:
                signal.raise_signal(number)
            return function(*arguments, **settings)

        monkeypatch.setattr(owner, name, signalling)

    yield arrange
    signal.signal(signal.SIGINT, former)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("options", "step", "number"),
    [([], 20, signal.SIGINT), ([], 27, signal.SIGTERM), (["--folds", 3], 35, signal.SIGINT)],
)
def test_a_signal_saves_the_best_model_so_far(
    train, signal_in, tmp_path, capsys, options, step, number
):
    signal_in(spacy.Language, "update", step, number)
    assert train(*options) == 130
    nlp = spacy.load(tmp_path / "out")
    assert labelled(nlp(TEXT).ents) == FOUND and nlp.meta["report"]["step"] >= 19
    assert "Stopped early" in capsys.readouterr().out


def test_an_interrupted_run_is_saved_beside_a_complete_one(train, signal_in, tmp_path, capsys):
    train()
    before = contents(tmp_path / "out")
    signal_in(spacy.Language, "update", 2)
    assert train("--force") == 130
    assert contents(tmp_path / "out") == before
    assert spacy.load(tmp_path / "out-interrupted").meta["report"]["interrupted"]
    assert "out-interrupted" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (SequenceTagger, "to_bytes"),
        (scoring, "predict_records"),
        (scoring, "score_records"),
        (spacy.Language, "to_disk"),
    ],
)
def test_ctrl_c_after_the_training_loses_nothing(train, signal_in, tmp_path, owner, name):
    signal_in(owner, name)
    train()
    assert labelled(spacy.load(tmp_path / "out")(TEXT).ents) == FOUND


def test_ctrl_c_in_the_calibration_loses_nothing(train, signal_in, tmp_path):
    signal_in(TextClassifier, "calibrate")
    assert train(task="textcat") == 130
    assert spacy.load(tmp_path / "out")("the soup").cats["food"] > 0.5


@pytest.mark.parametrize("is_all_full", [False, True])
def test_a_full_disk_loses_no_report(train, tmp_path, monkeypatch, capsys, is_all_full):
    to_disk, elsewhere = spacy.Language.to_disk, tmp_path / "elsewhere"
    elsewhere.mkdir()

    def failing(nlp, path, **settings):
        if is_all_full or elsewhere not in path.parents:
            raise OSError(errno.ENOSPC, "No space left on device")
        to_disk(nlp, path, **settings)

    monkeypatch.setattr(spacy.Language, "to_disk", failing)
    monkeypatch.setattr(tempfile, "tempdir", str(elsewhere))
    message = train()
    assert "No space left" in message and "95% interval" in capsys.readouterr().out
    saved = [folder for folder in elsewhere.glob("ctxemb-*") if str(folder) in message]
    found = [labelled(spacy.load(folder)(TEXT).ents) for folder in saved]
    assert found == ([] if is_all_full else [FOUND])
