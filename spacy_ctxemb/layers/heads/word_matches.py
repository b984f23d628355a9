"""Whether each word of a pair also occurs in its other text.

A model that has seen only thousands of pairs cannot learn from its vectors alone that a rare name
is the same name. These features say so (Chen et al. 2017, "Reading Wikipedia").
"""

from collections.abc import Sequence

import numpy as np
from spacy.attrs import LOWER, ORTH
from spacy.tokens import Doc

from ...predict.packing import Floats, Indices
from ...text.sentences import distinct_words

MATCHES = 4
# Words that agree in this many first letters are mostly forms of one word.
_STEM_LETTERS = 5


def word_matches(docs: Sequence[Doc], lengths: Indices) -> Floats:
    """(words, MATCHES): the other text has the word itself, in any case, or in another form.

    The last column is that last kind of match, divided by the word's count in its own text, so
    that it is small for "the". lengths: (Docs, 2), as from `pair_lengths`.
    """
    texts = np.repeat(np.arange(lengths.size), lengths.ravel())
    lowered, which = distinct_words(docs, LOWER)
    stems = np.unique([word[:_STEM_LETTERS] for word in lowered], return_inverse=True)[1][which]
    columns = []
    for words in (distinct_words(docs, ORTH)[1], which, stems):
        # A pair's texts have the numbers 2n and 2n + 1.
        keys = words * lengths.size + texts
        columns.append(np.isin(keys ^ 1, keys))
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([*columns, columns[-1] / counts[places]], axis=1).astype(np.float32)
