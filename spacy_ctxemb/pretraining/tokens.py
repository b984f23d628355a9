"""The tokenizer that splits pretraining text as a user's pipeline will split it."""

from functools import lru_cache

from spacy.tokens import Doc

from ..text.languages import blank_pipeline

_MOST_WORDS = 50_000


class BoundedTokenizer:
    """spaCy's tokenizer for a language, in memory that does not grow with the corpus.

    A pipeline remembers every word that it sees, so it is replaced when it knows too many. A
    memory zone would bound it too, but spaCy's tokenizer caches nothing there and is far slower.
    """

    def __init__(self, lang: str) -> None:
        self._lang, self._nlp = lang, blank_pipeline(lang)

    def __call__(self, passage: str) -> Doc:
        """Split a passage into tokens."""
        if len(self._nlp.vocab) > _MOST_WORDS:
            self._nlp = blank_pipeline(self._lang)
        return self._nlp.make_doc(passage)


@lru_cache(maxsize=1)
def tokenizer_for(lang: str) -> BoundedTokenizer:
    """A run asks for its tokenizer several times, so the last one is kept."""
    return BoundedTokenizer(lang)
