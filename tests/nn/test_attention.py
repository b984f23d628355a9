import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from spacy_ctxemb.nn.attention import attend, weighted_means
from spacy_ctxemb.nn.heads.bidaf import AnswerScores

LENGTHS = st.lists(st.tuples(st.integers(1, 20), st.integers(1, 20)), min_size=1, max_size=6)


@given(LENGTHS)
def test_attention_is_that_of_each_sequence_alone(lengths):
    asking, offered = ([torch.randn(n, 3) for n in side] for side in zip(*lengths, strict=True))
    means, bests = attend(torch.cat(asking), torch.cat(offered), *np.array(lengths).T)
    scores = [queries @ keys.t() for queries, keys in zip(asking, offered, strict=True)]
    expected = [own.softmax(dim=1) @ keys for own, keys in zip(scores, offered, strict=True)]
    torch.testing.assert_close(means, torch.cat(expected))
    torch.testing.assert_close(bests, torch.cat([own.amax(dim=1) for own in scores]))


def test_a_word_looks_at_itself_only_when_it_is_alone():
    words, lengths = torch.randn(3, 4), np.array([2, 1])
    found, _ = attend(words, words, lengths, lengths, skip_self=True)
    torch.testing.assert_close(found, words[[1, 0, 2]])


def test_weighted_means_survive_large_scores():
    words, scores = torch.randn(5, 2), torch.tensor([900.0, 901, -900, -901, -902])
    expected = [scores[rows].softmax(0) @ words[rows] for rows in (slice(2), slice(2, 5))]
    found = weighted_means(words, scores, np.array([2, 3]))
    torch.testing.assert_close(found, torch.stack(expected))


def test_the_sum_over_answers_is_that_of_brute_force():
    starts, ends, none = torch.randn(6), torch.randn(6), torch.tensor(0.3)
    every = [none, *(starts[i] + ends[j] for i in range(6) for j in range(i, 6))]
    found = AnswerScores(starts, ends, none).log_partition()
    torch.testing.assert_close(found, torch.stack(every).logsumexp(dim=0))
