"""Letter case: a word's other spellings, and which words have a case that says nothing.

Chat is in lower case, forms are in capitals, and headings are in title case. Saved models depend
on these rules.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Headings leave words such as "with" in lower case.
_LONGEST_MINOR_WORD = 4
# Fewer capitalised words are more likely a name than a heading.
_LEAST_HEADING_WORDS = 4
# A shorter word in capitals is more likely an abbreviation.
_LEAST_SHOUTED_LETTERS = 5


def in_other_case(word: str) -> str:
    """People write names in lower case, and common words with capitals or as hashtags."""
    bare = word.lstrip("#@") or word
    return bare.title() if word.islower() else bare.lower()


def spellings_of(word: str) -> tuple[str, str, str]:
    """The word in lower case, capitalised, and in capitals."""
    return word.lower(), word.capitalize(), word.upper()


def has_idle_case(
    words: Sequence[str], which: NDArray[np.int64], lengths: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """For each place in some sentences, whether the word has its case only by the text's style.

    That holds for a sentence in lower case, in capitals or in title case, and for a long word in
    capitals anywhere.

    words: the different words. which: the one at each place. lengths: of the sentences.
    """
    sizes = np.array([len(word) for word in words])[which]
    is_lower = np.array([word.islower() for word in words])[which]
    is_upper = np.array([word.isupper() for word in words])[which]
    has_capital = np.array([word != word.lower() for word in words])[which] & (sizes > 1)
    starts = lengths.cumsum() - lengths

    def count(is_counted: NDArray[np.bool_]) -> NDArray[np.int64]:
        return np.add.reduceat(is_counted.astype(np.int64), starts).repeat(lengths)

    # A phone gives the first word its capital, whatever the writer's style.
    is_later = np.ones(len(which), bool)
    is_later[starts] = False
    in_lower_case = is_lower & (count(has_capital & is_later) == 0)
    in_capitals = count(is_lower | (has_capital & ~is_upper)) == 0
    lacks_lower_words = count(is_lower & (sizes > _LONGEST_MINOR_WORD)) == 0
    is_heading = lacks_lower_words & (count(has_capital) >= _LEAST_HEADING_WORDS)
    is_heading &= count(has_capital) > count(is_lower)
    is_shouted = is_upper & (sizes >= _LEAST_SHOUTED_LETTERS)
    is_idle: NDArray[np.bool_] = in_lower_case | in_capitals | is_heading | is_shouted
    return is_idle
