"""`spacy-ctxemb.SegtokTokenizer.v1`: Flair's tokens, with the text left as it is."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import DummyTokenizer
from spacy.vocab import Vocab

# Flair deletes these before it tokenises, and reads C1 controls as Windows-1252.
_INVISIBLE = "\u200b\u200c\ufe0f\ufeff\u2028\u2029"
_AS_FLAIR_READS = {
    **dict.fromkeys(map(ord, _INVISIBLE), ""),
    **{code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0x9A)},
}


class SegtokTokenizer(DummyTokenizer):
    """Cuts where segtok, Flair's tokenizer, does. Unlike Flair, it drops no character."""

    def __init__(self, vocab: Vocab) -> None:
        self.vocab = vocab

    def __call__(self, text: str) -> Doc:
        """Cut a text into Flair's tokens, without changing any character."""
        seen = [i for i, c in enumerate(text) if c.translate(_AS_FLAIR_READS).strip()]
        counts = accumulate(map(len, _words(text.translate(_AS_FLAIR_READS))))
        edges = {0, len(text), *(seen[count] for count in counts if count < len(seen))}
        edges.update(edge for run in re.finditer(r"\s+", text) for edge in run.span())
        words: list[str] = []
        spaces: list[bool] = []
        for start, end in pairwise(sorted(edges)):
            # As in spaCy, the first space after a word is that word's.
            if words and text[start] == " " and not words[-1].isspace():
                spaces[-1], start = True, start + 1
            if start < end:
                words.append(text[start:end])
                spaces.append(False)
        return Doc(self.vocab, words=words, spaces=spaces)


def _words(text: str) -> Iterator[str]:
    """segtok's words, which together are the text without its white space."""
    # The import is late because spaCy imports this file for every pipeline.
    from segtok.segmenter import split_single
    from segtok.tokenizer import split_contractions, word_tokenizer

    for sentence in split_single(text):
        for word in word_tokenizer(sentence):
            parts = split_contractions([word])
            # segtok repeats parts of a word with several apostrophes.
            yield from ("".join(p.split()) for p in (parts if "".join(parts) == word else [word]))


def _make(nlp: Language) -> SegtokTokenizer:
    return SegtokTokenizer(nlp.vocab)


def make_segtok_tokenizer() -> Callable[[Language], SegtokTokenizer]:
    """The registered function, which spaCy calls to get a maker of tokenizers."""
    return _make
