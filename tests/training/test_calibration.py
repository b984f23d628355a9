"""Calibration on simulated logits, whose true probabilities are known."""

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from spacy_ctxemb.training.calibration import (
    Calibration,
    expected_calibration_error,
    fit_calibration,
)


def simulate(log_prior, is_exclusive, texts):
    """Two members: one is four times too sure of itself, and the other gives noise."""
    evidence = 1.5 * torch.randn(texts, len(log_prior))
    logits = evidence + log_prior
    if is_exclusive:
        truths = torch.distributions.OneHotCategorical(logits=logits).sample()
    else:
        truths = logits.sigmoid().bernoulli()
    return torch.stack([4 * evidence, 4 * torch.randn_like(evidence)]), truths


def fitted(log_prior, is_exclusive, balance, texts=1500):
    torch.manual_seed(0)
    logits, truths = simulate(log_prior, is_exclusive, texts)
    settings = {"is_exclusive": is_exclusive, "balance": balance}
    return fit_calibration(logits, truths, truths >= 0, log_prior, "abc", **settings)


PRIOR = torch.tensor([0.0, -3.0, -4.5])


@pytest.mark.parametrize("is_exclusive", [True, False])
def test_without_balance_the_true_probabilities_are_found(is_exclusive):
    calibration = fitted(PRIOR, is_exclusive, False)
    assert calibration.weights == pytest.approx([0.25, 0], abs=0.04)
    assert list(calibration.offsets.values()) == pytest.approx(PRIOR.tolist(), abs=0.5)


@pytest.mark.parametrize("is_exclusive", [True, False])
def test_balance_raises_the_macro_f1_on_new_texts(is_exclusive):
    calibrations = [fitted(PRIOR, is_exclusive, balance) for balance in (False, True)]
    logits, truths = simulate(PRIOR, is_exclusive, 20_000)
    scores = []
    for calibration in calibrations:
        mixed = torch.from_numpy(calibration.apply(logits.numpy(), "abc"))
        found = mixed == mixed.amax(1, keepdim=True) if is_exclusive else mixed >= 0
        scores.append(f1_score(truths, found, average="macro"))
    assert scores[1] > scores[0] + 0.02
    if is_exclusive:
        confidences = mixed.softmax(1)[found]
        assert expected_calibration_error(confidences, truths[found]) < 0.03


@pytest.mark.parametrize("is_exclusive", [True, False])
@pytest.mark.parametrize("texts", [1, 4])
def test_a_tiny_dev_set_gives_moderate_values(is_exclusive, texts):
    calibration = fitted(PRIOR, is_exclusive, True, texts)
    assert all(0 < weight < 5 for weight in calibration.weights)
    assert all(abs(offset) < 30 for offset in calibration.offsets.values())


def test_the_error_is_the_weighted_gap_in_each_bin():
    error = expected_calibration_error([1.0, 0.92, 0.55, 0.55], [True, False, True, True])
    assert error == pytest.approx((0.92 + 0.9) / 4)
    assert expected_calibration_error(np.zeros(0), np.zeros(0)) == 0


def test_the_mean_of_folds():
    folds = [Calibration([1.0], {"a": 1.0}, True), Calibration([3.0], {"a": 2.0, "b": 4.0}, True)]
    assert Calibration.mean(folds) == Calibration([2.0], {"a": 1.5, "b": 4.0}, True)
