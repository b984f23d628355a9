import gzip
import json
import lzma
import math
import tracemalloc
from itertools import islice

import pytest
import spacy
import torch

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.corpora.text import MAX_PASSAGE, read_passages
from spacy_ctxemb.io.checkpoint import read_checkpoint
from spacy_ctxemb.nn.pretrained import load_char_lms
from spacy_ctxemb.pretraining.corpus import ShuffledCorpus, spool, tokenize
from spacy_ctxemb.pretraining.flair import pretrain_flair
from spacy_ctxemb.pretraining.loop import Progress, Schedule
from spacy_ctxemb.pretraining.task import Task

from ..helpers import ctxemb
from .tiny import LINES, weights

SMALL = {"hidden_size": 24, "embedding_size": 8, "batch_size": 8, "sequence_length": 16}
SMALL_OPTIONS = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]


@pytest.mark.parametrize("shape", [{}, {"rank": 8}, {"cell": "gru", "layers": 2}], ids=str)
def test_both_directions_learn(shape, text, tmp_path, capsys):
    scores = pretrain_flair(
        [text], tmp_path / "lm", epochs=1.2, learning_rate=0.04, **SMALL, **shape
    )
    assert list(scores) == list(load_char_lms(tmp_path / "lm")) == ["forward", "backward"]
    for score in scores.values():
        assert score["bits_per_character"] < 1.2
        assert score["perplexity"] == pytest.approx(2 ** score["bits_per_character"])
    assert "Expected duration" in capsys.readouterr().out


@pytest.mark.parametrize("tokenize", [True, False])
def test_score_is_that_of_a_plain_loop_over_what_the_layer_reads(tokenize, text, tmp_path):
    (valid := tmp_path / "valid.txt").write_text("The cat, didn't it?\n")
    scores = pretrain_flair(
        [text], tmp_path / "lm", valid=valid, tokenize=tokenize, max_steps=10, **SMALL
    )
    line = "The cat , did n't it ?" if tokenize else "The cat, didn't it?"
    for direction, lm in load_char_lms(tmp_path / "lm").items():
        read = "\n" + (line if direction == "forward" else line[::-1]) + "\n"
        ids, state, bits = torch.tensor(lm.encode(read)).long(), lm.start(1), 0.0
        for position in range(len(ids) - 1):
            hidden, state = lm(ids[position : position + 1], [1], state)
            bits -= lm.decoder(hidden[0]).log_softmax(0)[ids[position + 1]].item() / math.log(2)
        assert scores[direction]["bits_per_character"] == pytest.approx(bits / (len(ids) - 1), 1e-4)


def test_a_run_stopped_by_max_steps_can_go_on(text, tmp_path):
    pretrain_flair([text], tmp_path / "whole", max_steps=12, **SMALL)
    pretrain_flair([text], tmp_path / "parts", max_steps=5, **SMALL)
    pretrain_flair([text], tmp_path / "parts", max_steps=12, resume=True)
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")


def test_resume_remembers_a_schedule_that_max_steps_extended(text, tmp_path, monkeypatch):
    schedules = []
    monkeypatch.setattr(
        "spacy_ctxemb.pretraining.run.train", lambda _, s, *a, **k: schedules.append(s)
    )
    pretrain_flair([text], tmp_path / "lm", max_steps=10**6, **SMALL)
    pretrain_flair([text], tmp_path / "lm", resume=True)
    assert [schedule.steps for schedule in schedules] == [10**6] * 2


def test_output_may_be_the_working_directory(text, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    pretrain_flair([text], ".", max_steps=1, **SMALL)
    assert len(load_char_lms(".")) == 2


def test_force_spares_another_librarys_model(text, tmp_path):
    (tmp_path / "bert").mkdir()
    for name in ("config.json", "model.safetensors"):
        (tmp_path / "bert" / name).write_text("{}")
    with pytest.raises(CtxembError, match="other files"):
        pretrain_flair([text], tmp_path / "bert", force=True)


def test_adapting_adds_characters_and_keeps_what_was_learned(text, tmp_path):
    pretrain_flair([text], tmp_path / "lm", epochs=1.2, learning_rate=0.04, **SMALL)
    (domain := tmp_path / "domain.txt").write_text("\n".join(LINES).replace("owl", "öwλ"), "utf-8")
    common = {"init_from": tmp_path / "lm", "learning_rate": 0.02, **SMALL}
    first = pretrain_flair([domain], tmp_path / "first", max_steps=1, **common)
    later = pretrain_flair([domain], tmp_path / "later", max_steps=25, **common)
    bits = [scores["backward"]["bits_per_character"] for scores in (later, first)]
    assert bits[0] < bits[1] < 3
    old, new = (load_char_lms(tmp_path / name)["forward"].characters for name in ("lm", "later"))
    assert new[: len(old)] == old and set(new[len(old) :]) == {"ö", "λ"}
    with pytest.raises(CtxembError, match="--hidden-size 24"):
        pretrain_flair([domain], tmp_path / "wider", init_from=tmp_path / "lm", hidden_size=32)


def test_a_time_budget_ends_the_schedule(text, tmp_path):
    schedule = Schedule(steps=10**9, learning_rate=1.0, max_hours=1)
    rates = [schedule.rate(Progress(1000, seconds)) for seconds in (600, 1800, 3590)]
    assert rates[0] == 1 > rates[1] > 0.01 > rates[2] > 0
    pretrain_flair([text], tmp_path / "lm", epochs=10**6, max_hours=1e-4, **SMALL)
    assert json.loads((tmp_path / "lm/training/scores.json").read_text())["steps"] < 10**6


def test_a_nan_loss_keeps_the_last_good_checkpoint(text, tmp_path, monkeypatch):
    pretrain_flair([text], tmp_path / "lm", max_steps=3, **SMALL)
    before = weights(tmp_path / "lm")
    monkeypatch.setattr(Task, "dropout", lambda *_: lambda hiddens: hiddens * math.nan)
    with pytest.raises(CtxembError, match="not finite at step 4"):
        pretrain_flair([text], tmp_path / "lm", resume=True, save_minutes=0)
    assert weights(tmp_path / "lm") == before


def test_an_earlier_run_is_not_lost(text, tmp_path):
    command = ["pretrain", "flair", text, "--output", tmp_path / "lm", "--max-steps=1"]
    assert not ctxemb(*command, *SMALL_OPTIONS, "--lang=de", "--direction=backward")
    before = weights(tmp_path / "lm")
    assert read_checkpoint(tmp_path / "lm").config["lang"] == "de"
    assert "--resume" in ctxemb(*command)
    assert "--seed 0" in ctxemb(*command, "--resume", "--seed=1")
    text.write_text("short")
    assert "other text" in ctxemb(*command, "--resume")
    assert "too few" in ctxemb(*command, "--force")
    assert weights(tmp_path / "lm") == before


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("empty.txt", b"", "too few"),
        ("binary.txt", b"ab\n\0\1" * 900, "line 2"),
        ("latin.txt", "café ".encode("latin-1") * 900, "--encoding"),
        ("broken.jsonl", b'{"text": "a"}\n{"text": ', "line 2"),
        ("other.jsonl", b'{"body": "a"}', '"text"'),
        ("tagged.conll", b"Ada B-PER\nlives O\nhere O\n\n" * 90, "column file"),
        ("cut.txt.gz", gzip.compress(b"abc " * 900, mtime=0)[:-9], "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_text_is_refused_with_no_output(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    message = ctxemb("pretrain", "flair", tmp_path / name, "--output", tmp_path / "lm")
    assert name in message and cause in message
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_every_kind_of_file_gives_the_same_passages(tmp_path):
    plain = "\ufeffOne  line\r\n\r\n\ttwo é\n".encode()
    (tmp_path / "a.txt").write_bytes(plain)
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(plain))
    (tmp_path / "c.xz").write_bytes(lzma.compress(plain))
    (tmp_path / "d.jsonl.gz").write_bytes(gzip.compress(b'{"text": "One line\\ntwo \\u00e9"}\n\n'))
    (tmp_path / ".hidden").write_bytes(b"\0")
    assert list(read_passages([tmp_path])) == ["One line", "two é"] * 4


def test_a_long_line_is_cut_between_words(tmp_path):
    words = [f"word{n}" for n in range(5000)]
    (tmp_path / "a.txt").write_text(" ".join(words))
    passages = list(read_passages([tmp_path]))
    assert max(map(len, passages)) <= MAX_PASSAGE
    assert " ".join(passages).split() == words


def test_each_pass_shuffles_the_whole_corpus_and_skips_held_out_repeats(tmp_path):
    lines = [f"{n:04}" for n in range(1000)]
    corpus = spool(lines * 2, tmp_path, name="lines")
    training = sorted(set(lines) - set(corpus.summary.held_out))
    assert 900 < len(training) < 1000
    stream = (passage for _, passage in corpus.read(seed=0))
    first, second = (list(islice(stream, 2 * len(training))) for _ in range(2))
    assert first != second and sorted(first) == sorted(second) == sorted(training * 2)
    assert {passage[1] for passage in first[:40]} == set("0123456789")


def test_text_that_is_one_line_repeated_still_trains(tmp_path):
    (tmp_path / "a.txt").write_text("the same line\n" * 200)
    with pytest.warns(CtxembWarning, match="seen text"):
        pretrain_flair([tmp_path / "a.txt"], tmp_path / "lm", max_steps=1, **SMALL)


def test_memory_does_not_grow_with_the_corpus(tmp_path):
    def peak(lines):
        tracemalloc.start()
        spool((f"{n} {'x' * 200}" for n in range(lines)), tmp_path, name="lines")
        next(ShuffledCorpus(tmp_path).read(seed=0))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(24_000) < peak(6_000) + 150_000


def test_the_tokenizer_forgets_words_and_splits_alike(monkeypatch):
    most = len(spacy.blank("en").vocab) + 10
    monkeypatch.setattr("spacy_ctxemb.pretraining.corpus._MOST_WORDS", most)
    texts = ("didn't, " + " ".join(f"{c}{n}" for n in range(20)) for c in "ab")
    first, second = (tokenize(text, "en") for text in texts)
    assert "a0" in first.vocab and "a0" not in second.vocab
    assert [token.text for token in second[:4]] == ["did", "n't", ",", "b0"]
