"""The CRF against a sum over every path."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spacy_ctxemb.nn.heads.crf import Layout, Posterior, negative_log_likelihood, viterbi
from spacy_ctxemb.nn.heads.tag_head import TagHead
from spacy_ctxemb.text.tags import biluo_tags, tags_for_span

TAGS = biluo_tags(["X"])
cases = given(
    lengths=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    constrained=st.booleans(),
    seed=st.integers(0, 1000),
)


def make_case(lengths, constrained, seed):
    torch.manual_seed(seed)
    head = TagHead(1, TAGS, True).double()
    head.transitions.data.normal_()
    emissions = (3 * torch.randn(sum(lengths), len(TAGS))).double().requires_grad_()
    layout = Layout(np.array(lengths), emissions.device)
    return head, emissions, head.chain(learned=True, constrained=constrained), layout


def every_path(emissions, chain):
    paths = torch.tensor(list(itertools.product(range(len(TAGS)), repeat=len(emissions))))
    scores = emissions[torch.arange(len(emissions)), paths].sum(1)
    scores = scores + chain.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, scores + chain.start[paths[:, 0]] + chain.end[paths[:, -1]]


@cases
def test_likelihood_and_gradient_with_missing_annotation(lengths, constrained, seed):
    head, emissions, chain, layout = make_case(lengths, constrained, seed)
    gold = viterbi(torch.randn_like(emissions), chain, layout)
    allowed = (gold[:, None] == torch.arange(len(TAGS))) | (torch.rand(len(gold), 1) < 0.3)
    expected = 0
    for part, mask in zip(emissions.split(lengths), allowed.split(lengths), strict=True):
        paths, scores = every_path(part, chain)
        agrees = mask[torch.arange(len(part)), paths].all(1)
        expected = expected + scores.logsumexp(0) - scores[agrees].logsumexp(0)
    loss = negative_log_likelihood(emissions, allowed, chain, layout)
    torch.testing.assert_close(loss, expected)
    inputs = [emissions, head.transitions]
    wanted = torch.autograd.grad(expected, inputs, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(loss, inputs), wanted)


@cases
def test_best_path_and_the_probability_of_each_run_of_it(lengths, constrained, seed):
    _, emissions, chain, layout = make_case(lengths, constrained, seed)
    tags = viterbi(emissions, chain, layout)
    along = Posterior(emissions, chain, layout).along(tags)
    parts = emissions.split(lengths), tags.split(lengths), along.split(lengths, dim=1)
    for part, best, (marginal, conditional) in zip(*parts, strict=True):
        paths, scores = every_path(part, chain)
        assert best.tolist() == paths[scores.argmax()].tolist()
        for start, end in itertools.combinations(range(len(part) + 1), 2):
            expected = scores.softmax(0)[(paths[:, start:end] == best[start:end]).all(1)].sum()
            torch.testing.assert_close(
                marginal[start] * conditional[start + 1 : end].prod(), expected
            )


@cases
def test_likely_spans_are_all_those_above_the_threshold(lengths, constrained, seed):
    _, emissions, chain, layout = make_case(lengths, constrained, seed)
    expected, offset = {}, 0
    for part in emissions.split(lengths):
        paths, scores = every_path(part, chain)
        for start, end in itertools.combinations(range(len(part) + 1), 2):
            run = torch.tensor([TAGS.index(tag) for tag in tags_for_span("X", end - start)])
            chance = scores.softmax(0)[(paths[:, start:end] == run).all(1)].sum().item()
            if chance > 0.02:
                expected[offset + start, offset + end - 1, 0] = chance
        offset += len(part)
    kinds = torch.arange(1, 5)[:, None]
    spans, chances = Posterior(emissions, chain, layout).likely_spans(kinds, 0.02)
    assert list(map(tuple, spans.tolist())) == sorted(expected, key=expected.get, reverse=True)
    assert chances.tolist() == pytest.approx(sorted(expected.values(), reverse=True))


def test_viterbi_in_chunks_of_rows(monkeypatch):
    _, emissions, chain, layout = make_case([3, 5, 1, 4, 5], True, 0)
    expected = viterbi(emissions, chain, layout)
    monkeypatch.setattr("spacy_ctxemb.nn.heads.crf._MOST_MOVES_AT_ONCE", 2 * len(TAGS) ** 2)
    assert viterbi(emissions, chain, layout).tolist() == expected.tolist()


def test_only_legal_paths_have_a_score():
    _, emissions, chain, _ = make_case([3], True, 0)
    paths, scores = every_path(emissions, chain)
    legal = {"".join(TAGS[tag][0] for tag in path) for path in paths[scores > -math.inf]}
    singles = {"".join(path) for path in itertools.product("OU", repeat=3)}
    assert legal == singles | {"BIL", "BLO", "BLU", "OBL", "UBL"}


@pytest.mark.parametrize("scale", [30, 3000])
def test_long_sequences_and_extreme_scores_stay_finite(scale):
    _, emissions, chain, layout = make_case([2000], True, 0)
    allowed = torch.arange(len(TAGS)).expand(2000, -1) == 0
    loss = negative_log_likelihood(emissions * scale, allowed, chain, layout)
    loss.backward()
    assert loss.isfinite() and emissions.grad.isfinite().all()
