"""The scores of coreference, against those of scorch."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scorch import scores

from spacy_ctxemb.training.span_scorers import count_fractions, precision_recall_f1

# Each maps some mentions to their clusters, so that either side may lack mentions of the other.
OWNERS = st.dictionaries(st.integers(0, 14), st.integers(0, 5), min_size=1)


def clusters(owners):
    return [{m for m in owners if owners[m] == owner} for owner in set(owners.values())]


@given(OWNERS, OWNERS)
def test_each_metric_is_that_of_scorch(found, gold):
    # scorch fails on a score of zero, so both sides have one link in common.
    found, gold = (clusters(side | {20: 0, 21: 0}) for side in (found, gold))
    theirs = [metric(gold, found) for metric in (scores.muc, scores.b_cubed, scores.ceaf_e)]
    ours = precision_recall_f1(count_fractions(found, gold))
    np.testing.assert_allclose(ours, np.array(theirs)[:, [1, 0, 2]], atol=1e-9)


def test_the_example_of_pradhan_et_al():
    fractions = count_fractions(["ab", "cd", "fghi"], ["abc", "defg"])
    assert precision_recall_f1(fractions)[:, 2] == pytest.approx([0.40, 0.455, 0.52], abs=0.005)


def test_memory_does_not_grow_with_the_square_of_the_clusters():
    found, gold = ([{2 * n + shift, 2 * n + shift + 1} for n in range(3000)] for shift in (0, 1))
    count_fractions(found[:1], gold[:1])  # The imports should not count.
    tracemalloc.start()
    fractions = count_fractions(found, gold)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 and precision_recall_f1(fractions)[2, 2] == pytest.approx(0.5)


def test_no_clusters_score_zero():
    assert not precision_recall_f1(count_fractions([], ["ab"]) + count_fractions([], [])).any()
