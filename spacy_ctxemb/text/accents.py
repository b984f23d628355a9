"""Reading a text alike whether its accents are composed (NFC) or decomposed (NFD).

macOS and PDFs write "é" as two characters. Layers and rules read the composed form of each word,
and the Doc keeps its own text and offsets.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from spacy.attrs import IS_ASCII, LEMMA, MORPH, NORM, ORTH, POS, SENT_START, TAG
from spacy.language import Language
from spacy.tokens import Doc

# What a tokenizer may set besides the words.
_TOKENIZED = [NORM, SENT_START, TAG, POS, LEMMA, MORPH]
# NFC writes these Indic letters as two characters, though much text has them as one.
_SPLIT_LETTERS = {
    unicodedata.normalize("NFC", letter): letter
    for letter in map(chr, range(0x0900, 0x0B80))
    if not unicodedata.is_normalized("NFC", letter)
}
_SPLIT_LETTER = re.compile("|".join(_SPLIT_LETTERS))


def composed(text: str) -> str:
    """The text with each accent joined to its letter."""
    return unicodedata.normalize("NFC", text)


def other_forms(word: str) -> list[str]:
    """How else a table that was made elsewhere may spell a composed word."""
    joined = _SPLIT_LETTER.sub(lambda match: _SPLIT_LETTERS[match[0]], word)
    return [form for form in (joined, unicodedata.normalize("NFD", word)) if form != word]


def with_composed_words(doc: Doc) -> Doc:
    """The Doc itself if its words are composed, and otherwise a copy of it in which they are.

    A copy has the same tokens and sentence starts, and no other annotation.
    """
    keys, is_ascii = doc.to_array([ORTH, IS_ASCII]).T
    if is_ascii.all():
        return doc
    others: set[int] = set(keys[is_ascii == 0].tolist())
    texts = [doc.vocab.strings[key] for key in others]
    if unicodedata.is_normalized("NFC", " ".join(texts)):
        return doc
    words = [composed(token.text) for token in doc]
    copy = Doc(doc.vocab, words, [bool(token.whitespace_) for token in doc])
    values: Any = doc.to_array([NORM, SENT_START])
    values[:, 0] = [doc.vocab.strings.add(composed(token.norm_)) for token in doc]
    return copy.from_array([NORM, SENT_START], values)


def tokenize_as_composed(make_doc: Callable[[str], Doc], text: str) -> Doc:
    """A Doc of this very text, which is cut where its composed form would be.

    spaCy's rules take no accent of its own for a letter, and so leave "café." as one token.
    """
    if not isinstance(text, str) or unicodedata.is_normalized("NFC", text):
        return make_doc(text)
    model = make_doc(composed_text := composed(text))
    if model.text != composed_text:  # Some languages' tokenizers drop white space.
        return make_doc(text)
    # Both forms have one decomposed form, and a place in that is a place in each of them.
    places = [place for token in model for place in (token.idx, token.idx + len(token))]
    bounds = _decomposed_places(text).searchsorted(_decomposed_places(composed_text)[places])
    words = [text[start:end] for start, end in bounds.reshape(-1, 2).tolist()]
    if not all(words):  # A cut fell within one character of the text.
        return make_doc(text)
    doc = Doc(model.vocab, words, [bool(token.whitespace_) for token in model])
    values: Any = model.to_array(_TOKENIZED)
    return doc.from_array(_TOKENIZED, values)


def _decomposed_places(text: str) -> Any:
    """(characters + 1,): where each character starts in the decomposed text, and then its end."""
    return np.cumsum([0, *(len(unicodedata.normalize("NFD", character)) for character in text)])


def make_accent_callback() -> Callable[[Language], Language]:
    """`spacy-ctxemb.tokenize_as_composed.v1`, for `[nlp] after_creation`.

    It changes `nlp.make_doc`, so the tokenizer stays what it is, and can be of any kind.
    """

    def install(nlp: Language) -> Language:
        vars(nlp)["make_doc"] = partial(tokenize_as_composed, nlp.make_doc)
        return nlp

    return install
