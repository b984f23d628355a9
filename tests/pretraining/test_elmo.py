import math

import pytest
import torch

from spacy_ctxemb import CtxembError
from spacy_ctxemb.nn.pretrained import load_bilm, load_word_softmax
from spacy_ctxemb.pretraining.elmo import pretrain_elmo

from ..helpers import ctxemb
from .tiny import weights

SMALL = {"hidden_size": 24, "width": 12, "filters": 16, "batch_words": 100}


def test_it_learns_and_scores_as_a_plain_loop_does(text, tmp_path):
    (valid := tmp_path / "valid.txt").write_text("The cat saw 7 bees, didn't it?\n")
    scores = pretrain_elmo(
        [text], tmp_path / "lm", valid=valid, epochs=2.5, learning_rate=0.04, **SMALL
    )
    bilm, softmax = load_bilm(tmp_path / "lm"), load_word_softmax(tmp_path / "lm")
    words = ["<S>", "The", "cat", "saw", "7", "bees", ",", "did", "n't", "it", "?", "</S>"]
    for side, (direction, read) in enumerate([("forward", words), ("backward", words[::-1])]):
        top = bilm.read(side, bilm.cnn(read[:-1]), [1] * 11)[-1]
        chances = softmax.adaptive.log_prob(top)[range(11), softmax.ids(read[1:])]
        assert scores[direction]["perplexity"] == pytest.approx(
            math.exp(-chances.mean().item()), 1e-4
        )
        assert scores[direction]["perplexity"] < 3


def test_resuming_equals_an_unbroken_run(text, tmp_path):
    pretrain_elmo([text], tmp_path / "whole", max_steps=9, **SMALL)
    pretrain_elmo([text], tmp_path / "parts", max_steps=4, **SMALL)
    assert not ctxemb(
        "pretrain", "elmo", text, "-o", tmp_path / "parts", "--resume", "--max-steps=9"
    )
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")
    assert "pretrain elmo" in ctxemb(
        "pretrain", "flair", text, "-o", tmp_path / "parts", "--resume"
    )


def test_highway_layers_can_be_left_out(text, tmp_path):
    pretrain_elmo([text], tmp_path / "lm", max_steps=1, highway_layers=0, **SMALL)
    assert not [name for name in load_bilm(tmp_path / "lm").state_dict() if "highway" in name]
    with pytest.raises(CtxembError, match="--highway-layers must be at least 0"):
        pretrain_elmo([text], tmp_path / "other", highway_layers=-1)


def test_adapting_gives_an_imported_model_a_softmax_first_and_adds_words(elmo_path, text, tmp_path):
    pretrain_elmo([text], tmp_path / "a", init_from=elmo_path, max_steps=2)
    old, new = (load_bilm(path).state_dict() for path in (elmo_path, tmp_path / "a"))
    torch.testing.assert_close(old, new)
    text.write_text(text.read_text().replace("owl", "elk"))
    pretrain_elmo([text], tmp_path / "b", init_from=tmp_path / "a", max_steps=2)
    assert load_word_softmax(tmp_path / "b").words == [
        *load_word_softmax(tmp_path / "a").words,
        "elk",
    ]
    assert not torch.equal(load_bilm(tmp_path / "b").forwards[0].bias, old["forwards.0.bias"])
    with pytest.raises(CtxembError, match="--width 6, not 8"):
        pretrain_elmo([text], tmp_path / "c", init_from=elmo_path, width=8)
