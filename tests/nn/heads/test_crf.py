"""The CRF against a sum over every path."""

import itertools
import math

import numpy as np
import pytest
import spacy
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from spacy_ctxemb.nn.heads.tag_head import TagHead
from spacy_ctxemb.predict.lattice import Lattice, lattices
from spacy_ctxemb.predict.posterior import Posterior
from spacy_ctxemb.text.tags import biluo_tags, tags_for_span

from ...helpers import arch, entity_examples, tagger_config

TAGS = biluo_tags(["X"])
cases = given(
    lengths=st.lists(st.integers(1, 4), min_size=1, max_size=3).map(np.array),
    constrained=st.booleans(),
    seed=st.integers(0, 1000),
)


def make_case(lengths, constrained, seed, tags=TAGS):
    torch.manual_seed(seed)
    head = TagHead(1, tags, True).double()
    head.transitions.data.normal_()
    emissions = (3 * torch.randn(sum(lengths), len(tags))).double().requires_grad_()
    return head, emissions, head.chain(learned=True, constrained=constrained)


def every_path(emissions, chain):
    paths = torch.tensor(list(itertools.product(range(len(TAGS)), repeat=len(emissions))))
    scores = emissions[torch.arange(len(emissions)), paths].sum(1)
    scores = scores + chain.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, scores + chain.start[paths[:, 0]] + chain.end[paths[:, -1]]


def by_sequence(lengths, *arrays):
    return zip(*(torch.as_tensor(array).split(lengths.tolist()) for array in arrays), strict=True)


@cases
def test_likelihood_and_gradient_with_missing_annotation(lengths, constrained, seed):
    head, emissions, chain = make_case(lengths, constrained, seed)
    gold = chain.best_path(torch.randn_like(emissions), lengths)
    allowed = (gold[:, None] == np.arange(len(TAGS))) | (torch.rand(len(gold), 1) < 0.3).numpy()
    of_all = of_gold = 0
    for part, mask in by_sequence(lengths, emissions, allowed):
        paths, scores = every_path(part, chain)
        agrees = mask[torch.arange(len(part)), paths].all(1)
        of_all, of_gold = of_all + scores.logsumexp(0), of_gold + scores[agrees].logsumexp(0)
    for pair in [
        (chain.negative_log_likelihood(emissions, allowed, lengths), of_all - of_gold),
        (chain.log_partition(emissions, lengths), of_all),
    ]:
        leaves = [emissions, head.transitions]
        results = [(x, *torch.autograd.grad(x, leaves, retain_graph=True)) for x in pair]
        torch.testing.assert_close(*results)


@cases
def test_best_path_and_the_probability_of_each_run_of_it(lengths, constrained, seed):
    _, emissions, chain = make_case(lengths, constrained, seed)
    posterior = Posterior(lattice := chain.lattice(emissions, lengths))
    tags = posterior.best_path()
    assert tags.tolist() == lattice.viterbi().tolist()
    for part, best, along in by_sequence(lengths, emissions, tags, posterior.along(tags).T):
        paths, scores = every_path(part, chain)
        assert best.tolist() == paths[scores.argmax()].tolist()
        for start, end in itertools.combinations(range(len(part) + 1), 2):
            expected = scores.softmax(0)[(paths[:, start:end] == best[start:end]).all(1)].sum()
            torch.testing.assert_close(along[start, 0] * along[start + 1 : end, 1].prod(), expected)


@cases
def test_best_prefixes_are_those_of_every_path(lengths, constrained, seed):
    _, emissions, chain = make_case(lengths, constrained, seed)
    found = chain.lattice(emissions, lengths).best_prefixes()
    open_ended = type(chain)(chain.transitions, chain.start, torch.zeros_like(chain.end))
    for part, prefixes in by_sequence(lengths, emissions, found):
        for token, row in enumerate(prefixes):
            paths, scores = every_path(part[: token + 1], open_ended)
            expected = [scores[paths[:, -1] == tag].max() for tag in range(len(TAGS))]
            torch.testing.assert_close(row, torch.stack(expected))


@pytest.mark.parametrize("scale", [0, 0.3, 1, 4, 3000])
@pytest.mark.parametrize("constrained", [True, False])
def test_the_shortcut_finds_viterbis_path_at_any_confidence(scale, constrained):
    """At the largest scale the posterior raises low scores, and so differs from the lattice."""
    lengths = np.random.randint(1, 14, size=300)
    _, emissions, chain = make_case(lengths, constrained, 0, biluo_tags("ABC"))
    lattice = chain.lattice(emissions * scale, lengths)
    found, expected = Posterior(lattice).best_path(), lattice.viterbi()
    np.testing.assert_allclose(lattice.path_scores(found), lattice.path_scores(expected))
    assert not scale or found.tolist() == expected.tolist()


def test_viterbi_reads_only_the_tokens_that_are_in_doubt(monkeypatch):
    _, emissions, chain = make_case([9], False, 0)
    emissions = 30 * torch.eye(len(TAGS))[[0, 1, 2, 3, 4, 0, 1, 2, 3]]
    emissions[4] = 0
    chain.transitions.data.zero_()
    read, viterbi = [], Lattice.viterbi
    monkeypatch.setattr(Lattice, "viterbi", lambda own: read.append(own.lengths) or viterbi(own))
    assert chain.best_path(emissions, np.array([9])).tolist() == [0, 1, 2, 3, 0, 0, 1, 2, 3]
    assert read == [[1]]


@cases
def test_likely_spans_are_all_those_above_the_threshold(lengths, constrained, seed):
    _, emissions, chain = make_case(lengths, constrained, seed)
    expected, offset = {}, 0
    for (part,) in by_sequence(lengths, emissions):
        paths, scores = every_path(part, chain)
        for start, end in itertools.combinations(range(len(part) + 1), 2):
            run = torch.tensor([TAGS.index(tag) for tag in tags_for_span("X", end - start)])
            chance = scores.softmax(0)[(paths[:, start:end] == run).all(1)].sum().item()
            if chance > 0.02:
                expected[offset + start, offset + end - 1, 0] = chance
        offset += len(part)
    kinds = np.arange(1, 5)[:, None]
    spans, chances = Posterior(chain.lattice(emissions, lengths)).likely_spans(kinds, 0.02)
    assert list(map(tuple, spans.tolist())) == sorted(expected, key=expected.get, reverse=True)
    assert chances.tolist() == pytest.approx(sorted(expected.values(), reverse=True))


def test_groups_and_blocks_change_nothing(monkeypatch):
    lengths = np.random.randint(1, 6, size=90)
    _, emissions, chain = make_case(lengths, True, 0)
    whole = chain.lattice(emissions, lengths)
    tags, marginals = whole.viterbi(), Posterior(whole).marginals
    monkeypatch.setattr("spacy_ctxemb.predict.lattice._MOVES_PER_BLOCK", 2 * len(TAGS) ** 2)
    monkeypatch.setattr("spacy_ctxemb.predict.lattice._SCORES_PER_LATTICE", 120 * len(TAGS))
    parts = list(lattices(whole.emissions, (whole.transitions, whole.start, whole.end), lengths))
    assert len(parts) == 3
    assert np.concatenate([part.viterbi() for part in parts]).tolist() == tags.tolist()
    np.testing.assert_allclose(np.vstack([Posterior(part).marginals for part in parts]), marginals)


def test_only_legal_paths_have_a_score():
    _, emissions, chain = make_case([3], True, 0)
    paths, scores = every_path(emissions, chain)
    legal = {"".join(TAGS[tag][0] for tag in path) for path in paths[scores > -math.inf]}
    singles = {"".join(path) for path in itertools.product("OU", repeat=3)}
    assert legal == singles | {"BIL", "BLO", "BLU", "OBL", "UBL"}


@pytest.mark.parametrize("scale", [30, 3000])
def test_long_sequences_and_extreme_scores_stay_finite(scale):
    _, emissions, chain = make_case([2000], True, 0)
    allowed = np.tile(np.arange(len(TAGS)) == 0, (2000, 1))
    loss = chain.negative_log_likelihood(emissions * scale, allowed, np.array([2000]))
    loss.backward()
    assert loss.isfinite() and emissions.grad.isfinite().all()


@pytest.mark.filterwarnings("error")
def test_scores_that_are_not_finite_give_a_nan_loss_and_no_warning():
    _, emissions, chain = make_case([3], True, 0)
    allowed, lengths = np.ones((3, len(TAGS)), bool), np.array([3])
    for value in (math.nan, math.inf):
        assert chain.negative_log_likelihood(emissions * value, allowed, lengths).isnan()
        assert len(chain.best_path(emissions * value, lengths)) == 3


class CountOperations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += 1
        return function(*args, **(kwargs or {}))


def test_the_number_of_tensor_operations_does_not_grow_with_the_text():
    """On a GPU, each of them would be a launch."""

    def operations(tokens):
        _, emissions, chain = make_case(lengths := np.array([tokens]), True, 0)
        with CountOperations() as decoding:
            chain.best_path(emissions, lengths)
        with CountOperations() as training:
            allowed = np.ones(emissions.shape, bool)
            chain.negative_log_likelihood(emissions, allowed, lengths).backward()
        return decoding.count, training.count

    decoding, training = operations(520)
    assert (decoding, training) == operations(5)
    assert decoding <= 20 and training <= 150


@pytest.mark.parametrize("confidence", ["marginal", "flair"])
def test_a_tagger_decodes_a_long_doc_in_few_operations_and_one_pass(confidence, monkeypatch):
    nlp, passes, blocks = spacy.blank("en"), [], Lattice.blocks
    config = tagger_config(arch("CharCNN"), {"context": "doc"}, confidence=confidence)
    nlp.add_pipe("ctxemb_tagger", config=config)
    nlp.initialize(lambda: entity_examples(nlp))
    nlp("The first call packs the weights.")

    def counting_blocks(lattice, *least_rows):
        passes.append("forward-backward" if least_rows else "viterbi")
        return blocks(lattice, *least_rows)

    monkeypatch.setattr(Lattice, "blocks", counting_blocks)
    with CountOperations() as operations:
        nlp("word " * 520)
    assert operations.count < 520
    assert passes == ["forward-backward"] * (confidence == "marginal") + ["viterbi"]
