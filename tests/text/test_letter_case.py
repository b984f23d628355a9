import numpy as np
import pytest

from spacy_ctxemb.text.letter_case import has_idle_case


def idle_words(*sentences):
    every = " ".join(sentences).split()
    words, which = np.unique(every, return_inverse=True)
    lengths = np.array([len(sentence.split()) for sentence in sentences])
    is_idle = has_idle_case(words.tolist(), which, lengths)
    return " ".join(word for word, idle in zip(every, is_idle, strict=True) if idle)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("we met ada in london", "we met ada in london"),
        ("Today I met ada", "met ada"),
        ("WE MET ADA", "WE MET ADA"),
        ("Ada Byron Visits the Bank", "Ada Byron Visits the Bank"),
        ("Today we met Ada at NASA", ""),
        ("Send it to ADAMS now", "ADAMS"),
        ("Black Sabbath", ""),
    ],
)
def test_the_words_whose_case_says_nothing(text, expected):
    assert idle_words(text) == expected
    assert idle_words("We saw Ada", text, "We saw Bo") == expected
