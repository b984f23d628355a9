"""Finding raw text that repeats the dev data, from which a student would learn the answers."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, pairwise

from spacy.tokens import Doc

from ...text.sentences import split_sentences

# A shorter sentence, such as "Thank you very much", turns up in other texts by chance.
_TELLING_LENGTH = 30
_WORD = re.compile(r"\w+")


class DevRepeats:
    """Says whether a text is a dev text, or holds one of the dev data's longer sentences.

    Letter case, punctuation and spaces do not count, so tokenised and raw text compare alike.
    """

    def __init__(self, dev: Iterable[Doc]) -> None:
        self._whole: set[str] = set()
        self._by_start: dict[str, set[str]] = defaultdict(set)
        for doc in dev:
            self._whole.add(_letters(doc.text) or doc.text.strip())
            for start, end in pairwise(sorted({0, *split_sentences(doc), len(doc)})):
                if len(letters := _letters(doc[start:end].text)) >= _TELLING_LENGTH:
                    self._by_start[letters[:_TELLING_LENGTH]].add(letters)

    def __contains__(self, text: str) -> bool:
        words = _WORD.findall(text.casefold())
        letters = "".join(words)
        return (letters or text.strip()) in self._whole or any(
            letters.startswith(sentence, start)
            for start in accumulate(map(len, words), initial=0)
            for sentence in self._by_start.get(letters[start : start + _TELLING_LENGTH], ())
        )


def _letters(text: str) -> str:
    return "".join(_WORD.findall(text.casefold()))
