import numpy as np
import pytest
import spacy
import torch
from thinc.api import registry

from spacy_ctxemb.layers.shim import module_of
from spacy_ctxemb.training import optimizer as muon

from ..helpers import arch, build, entity_examples


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_singular_vectors_stay_and_their_values_even_out(shape, narrow, monkeypatch):
    monkeypatch.setattr("spacy_ctxemb.nn.matmul.has_bfloat16", lambda: narrow)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = muon.orthogonalize(left * torch.logspace(0, -1.5, 8) @ right)
    values = (inner := left.t() @ result @ right.t()).diagonal()
    assert values.min() > 0.6 and values.max() < 1.3
    torch.testing.assert_close(inner, values.diag(), atol=0.05, rtol=0)
    assert not muon.orthogonalize(torch.zeros(shape)).any()


def test_a_tagger_learns_and_only_its_encoders_matrices_leave_adam():
    nlp = spacy.blank("en")
    encoder = arch("BiLSTM", embed=arch("CharCNN", width=128), hidden_size=32, locked_dropout=0.0)
    tagger = nlp.add_pipe("ctxemb_tagger", config={"model": arch("CRFTagger", tok2vec=encoder)})
    nlp.initialize(lambda: entity_examples(nlp))
    optimizer = registry.optimizers.get("spacy-ctxemb.Muon.v1")(0.01)
    weight = module_of(tagger.model.layers[0], torch.nn.Module).forwards[0].weight_ih
    first = weight.detach().clone()
    for _ in range(70):
        nlp.update(entity_examples(nlp), sgd=optimizer)
    orthogonal = {name for _, name in optimizer._momenta}
    assert orthogonal == {"ctxemb.forwards.0.weight_ih", "ctxemb.backwards.0.weight_ih"}
    last = weight.detach().clone()
    with nlp.use_params(optimizer.averages):
        assert 0 < np.linalg.norm(weight.detach() - last) < np.linalg.norm(first - last) / 2
        assert nlp.evaluate(entity_examples(nlp))["ents_f"] == 1


@pytest.mark.parametrize("total_steps, first", [(0, 50), ("${x}", 50), (999, 50), (1000, 1)])
def test_only_a_short_run_begins_with_adam(total_steps, first):
    optimizer = muon.make_muon(0.01, total_steps=total_steps)
    key, weights = (0, "w"), torch.nn.Parameter(torch.ones(128, 128))
    while not optimizer.takes(key, weights):
        optimizer(key, np.ones(4, "f"), np.ones(4, "f"))
    assert optimizer.nr_update[key] == first


def test_a_window_encoders_filters_get_orthogonal_updates():
    encoder = build(arch("Window", embed=arch("CharCNN", width=64), width=128, window=3))
    docs, optimizer = [spacy.blank("en")("a b c")], muon.make_muon(0.01, L2=0, total_steps=1000)
    weight = module_of(encoder.initialize(X=docs), torch.nn.Module).layers[0].weight
    for _ in range(2):
        before, weight.grad = weight.detach().clone(), torch.randn_like(weight).cumsum(dim=1)
        encoder.finish_update(optimizer)
    values = torch.linalg.svdvals((weight.detach() - before).transpose(0, 1).flatten(1))
    assert {name for _, name in optimizer._momenta} == {"ctxemb.layers.0.weight"}
    assert values[0] < 2 * values[20]
