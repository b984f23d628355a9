"""Refusing text that is plainly not English when no language was named.

English is only the default, and its tokenizer and models would learn another language poorly.
"""

import pkgutil
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from statistics import fmean

import spacy.lang
from spacy.lang.en.stop_words import STOP_WORDS
from spacy.tokens import Doc
from spacy.util import get_lang_class

from ...errors import CtxembError

_WORDS_TRIED = 20_000
# Running English has 30 to 55% of English stop words. Few other languages reach this share.
_SURELY_ENGLISH = 0.25
# English names and loan words leave far fewer letters than this outside ASCII.
_MOST_OTHER_LETTERS = 0.2
# Keywords, codes and product names hit a few of some language's stop words by chance.
_LEAST_SHARE, _LEAST_DIFFERENT_WORDS = 0.12, 8
# Prose with less than this share of English stop words is in a language that spaCy has no list for.
_LEAST_ENGLISH_IN_PROSE, _LEAST_PROSE_WORDS, _LEAST_PROSE_LENGTH = 0.05, 200, 10


def check_is_english(docs: Sequence[Doc]) -> None:
    """Raise if the Docs are in another script, or have more of another language's stop words."""
    tokens = (token.lower_ for doc in docs for token in doc)
    words = Counter(islice((w for w in tokens if any(map(str.isalpha, w))), _WORDS_TRIED))
    english = _english_in(words)
    if english >= _SURELY_ENGLISH * words.total():
        return
    letters = [letter for letter in "".join(words.elements()) if letter.isalpha()]
    other_letters = sum(not letter.isascii() for letter in letters)
    lang, count = _likeliest_language(words)
    if count > max(english, _LEAST_SHARE * words.total()):
        advice = f"It looks like {get_lang_class(lang).__name__}, for which pass --lang {lang}"
    elif other_letters > _MOST_OTHER_LETTERS * len(letters) or _is_other_prose(words, docs):
        advice = "Pass --lang with its language's code, such as de or zh"
    else:
        return
    raise CtxembError(
        f"The text does not look like English. {advice}. Pass --lang xx for any other language or "
        "for several, or --lang en if it is English after all."
    )


def _is_other_prose(words: Counter[str], docs: Sequence[Doc]) -> bool:
    is_prose = words.total() >= _LEAST_PROSE_WORDS and fmean(map(len, docs)) >= _LEAST_PROSE_LENGTH
    return is_prose and _english_in(words) < _LEAST_ENGLISH_IN_PROSE * words.total()


def _english_in(words: Counter[str]) -> int:
    return sum(words[word] for word in words.keys() & STOP_WORDS)


def _likeliest_language(words: Counter[str]) -> tuple[str, int]:
    """The language whose stop words are commonest, and how often those that English lacks occur."""
    best, most = "en", 0
    for module in pkgutil.iter_modules(spacy.lang.__path__):
        if not module.ispkg:
            continue
        own = (words.keys() & get_lang_class(module.name).Defaults.stop_words) - STOP_WORDS
        count = sum(words[word] for word in own)
        # Single letters are stop words in many languages, and are initials or units in any.
        if count > most and sum(len(word) > 1 for word in own) >= _LEAST_DIFFERENT_WORDS:
            best, most = module.name, count
    return best, most
