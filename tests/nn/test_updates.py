"""The fused step, against Thinc's own."""

import numpy as np
import pytest
import torch
from thinc.api import SGD, Adam, RAdam

from spacy_ctxemb.nn.updates import is_adamw, update_with_adamw
from spacy_ctxemb.training.optimizer import make_muon


@pytest.mark.parametrize("size", [1e-7, 0.01, 100])
def test_weights_and_averages_are_those_of_thinc(size):
    ours, theirs = (Adam(0.01, L2=0.1, grad_clip=1.0, use_averages=True) for _ in range(2))
    random, key = np.random.default_rng(0), (1, "W")
    expected = random.normal(size=35).astype("f")
    weights = torch.tensor(expected).view(5, 7)
    for gradient in size * random.normal(size=(5, 35)).astype("f"):
        update_with_adamw(ours, key, weights, torch.tensor(gradient).view(5, 7), 0.5)
        expected, _ = theirs(key, expected, gradient, lr_scale=0.5)
    np.testing.assert_allclose(weights.flatten(), expected, atol=2e-5)
    np.testing.assert_allclose(ours.averages[key], theirs.averages[key], atol=2e-5)


def test_other_optimisers_keep_their_own_step():
    assert is_adamw(Adam()) and is_adamw(make_muon(0.01))
    others = SGD(0.1), RAdam(), Adam(L2=0.1, L2_is_weight_decay=False)
    assert not any(map(is_adamw, others))
