"""A list of labelled names and token patterns, and finding them in Docs with spaCy's matchers."""

import re
import threading
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import srsly
from spacy.matcher import PhraseMatcher
from spacy.strings import get_string_id
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.vocab import Vocab

from .accents import composed, with_composed_words
from .sentences import split_sentences, word_rows, word_texts
from .tags import LabelledSpan
from .token_patterns import TokenPattern, TokenPatterns

# Letters, perhaps with digits after them. Only a special case makes spaCy's tokenizer cut these.
_PLAIN_WORD = re.compile(r"[^\W\d_]*\d*")


class Pattern(NamedTuple):
    """An entry of a list: a name as it is written, its tokens, or a pattern for `Matcher`."""

    label: str
    pattern: str | tuple[str, ...] | TokenPattern


class WordList:
    """The names are kept as the hashes of their tokens, so they load without being tokenised.

    A `PhraseMatcher` takes about a kilobyte for each name. So a name joins it only once a Doc has
    the name's first word, and most of a long list never leaves its arrays.
    """

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        """state: as `compile` makes it. Without one the list is empty."""
        self._state = state or _state_of([], "LOWER", array("Q"), [], [], [])
        self.labels: list[str] = self._state["labels"]
        self._keys = np.frombuffer(self._state["keys"], "<u8")
        self._names = np.frombuffer(self._state["names"], "<u4").reshape(-1, 3)
        self._first_keys = self._keys[self._names[:, 0]]
        self._has_joined = np.zeros(len(self._names), dtype=bool)
        self._lock = threading.Lock()
        # A vocabulary of its own, since `nlp.memory_zone` frees the strings of the pipeline's.
        self._vocab = Vocab()
        self._phrases = PhraseMatcher(self._vocab, attr=self._state["attr"])
        self._token_patterns = TokenPatterns(self._vocab, self._state["token_patterns"])
        self._spellings = np.frombuffer(self._state.get("spellings", b""), "<u8")

    @classmethod
    def compile(
        cls, patterns: Iterable[Pattern], tokenizer: Callable[[str], Doc], attr: str = "LOWER"
    ) -> "WordList":
        """attr: "LOWER" matches names in any letter case, and "ORTH" only as they are written."""
        numbers: dict[str, int] = {}
        keys, lengths, labels, token_patterns = array("Q"), [], [], []
        cuts_of, spellings = _cutter(tokenizer), array("Q")
        for label, pattern in patterns:
            number = numbers.setdefault(label, len(numbers))
            if isinstance(pattern, list):
                token_patterns.append((label, pattern))
                continue
            is_text = isinstance(pattern, str)
            cuts = cuts_of(composed(str(pattern))) if is_text else [list(map(composed, pattern))]
            # Tokens in lower case come from a pattern on LOWER, which is for any letter case.
            is_any_case = not is_text and "".join(cuts[0]).islower()
            spellings.extend(_spelling(words, label, is_any_case) for words in cuts[:1])
            for words in cuts:
                keys.extend(map(get_string_id, map(str.lower, words) if attr == "LOWER" else words))
                lengths.append(len(words))
                labels.append(number)
        state = _state_of(list(numbers), attr, keys, lengths, labels, token_patterns)
        return cls(state | {"spellings": np.unique(spellings).astype("<u8").tobytes()})

    def __len__(self) -> int:
        return len(self._names) + len(self._state["token_patterns"])

    @property
    def size(self) -> int:
        """The number of different names, where one that can be cut in two ways counts once."""
        return len(self._spellings)

    def is_cased_in(self, docs: Sequence[Doc]) -> bool:
        """Whether the Docs write the names as the list does. It may be all in capitals, say."""
        written, any_case = (
            {doc[a:b].text.lower() for doc in docs for a, b, _ in self._find(doc, as_written=way)}
            for way in (True, False)
        )
        return 4 * len(written) >= len(any_case)

    def find(self, doc: Doc) -> list[LabelledSpan]:
        """The matches that lie within one sentence, as (start, end, label), sorted.

        They may overlap. Of a pattern that repeats, they are those that `TokenPatterns` lists.
        """
        return [match for match, _ in groupby(sorted(self._find(doc, as_written=False)))]

    def longest(self, doc: Doc, *, as_written: bool = False) -> list[LabelledSpan]:
        """The list's own answer: of overlapping matches the longest, as in an `entity_ruler`.

        as_written: a name matches only in the letter case in which it is listed.
        """
        matches = self._find(doc, as_written=as_written)
        kept, is_taken = [], bytearray(len(doc))
        for start, end, label in sorted(matches, key=lambda match: (match[0] - match[1], match)):
            # Whatever was kept is no shorter, so it cannot overlap without covering an end.
            if not (is_taken[start] or is_taken[end - 1]):
                is_taken[start:end] = b"\1" * (end - start)
                kept.append((start, end, label))
        return sorted(kept)

    def _find(self, doc: Doc, *, as_written: bool) -> list[LabelledSpan]:
        doc = with_composed_words(doc)
        rows, texts = word_rows([doc]), word_texts([doc])
        # A name may run over the end of a line, so it is matched without the white space.
        words = doc if len(rows) == len(doc) else Doc(doc.vocab, words=texts)
        with self._lock:
            self._join_names_of(words)
            phrases: Any = self._phrases(words)
            found = [(start, end, self._vocab.strings[key]) for key, start, end in phrases]
            if as_written and len(self._spellings):
                found = [m for m in found if self._is_as_written(texts[m[0] : m[1]], m[2])]
            breaks = []
            if self._state["token_patterns"] or any(end - start > 1 for start, end, _ in found):
                breaks = rows.searchsorted(split_sentences(doc)).tolist()
            found += self._token_patterns.find(words, breaks)
        tokens = rows.tolist()
        return [
            (tokens[start], tokens[end - 1] + 1, label)
            for start, end, label in found
            if start < end and bisect_right(breaks, start) == bisect_right(breaks, end - 1)
        ]

    def _is_as_written(self, words: Sequence[str], label: str) -> bool:
        keys = np.array([_spelling(words, label, way) for way in (False, True)], np.uint64)
        places = self._spellings.searchsorted(keys).clip(max=len(self._spellings) - 1)
        return bool((self._spellings[places] == keys).any())

    def _join_names_of(self, doc: Doc) -> None:
        keys = np.asarray(doc.to_array(self._state["attr"]), np.uint64)
        firsts, stops = (self._first_keys.searchsorted(keys, side) for side in ("left", "right"))
        for first, stop in zip(*(a[firsts < stops].tolist() for a in (firsts, stops)), strict=True):
            if not self._has_joined[first]:
                for start, length, label in self._names[first:stop].tolist():
                    name: Any = self._keys[start : start + length].tolist()
                    self._phrases.add(self.labels[label], [name])
                self._has_joined[first] = True

    def to_bytes(self) -> bytes:
        """The list in the form in which a pipeline stores it."""
        return bytes(srsly.msgpack_dumps(self._state))

    @classmethod
    def from_bytes(cls, data: bytes) -> "WordList":
        """The list that `to_bytes` stored."""
        return cls(srsly.msgpack_loads(data))

    def __reduce__(self) -> tuple[Any, ...]:
        return WordList, (self._state,)


def _state_of(
    labels: list[str],
    attr: str,
    keys: "array[int]",
    lengths: Sequence[int],
    numbers: Sequence[int],
    token_patterns: list[tuple[str, TokenPattern]],
) -> dict[str, Any]:
    """A name is a row of (start in `keys`, length, label's number), sorted by its first key."""
    flat, sizes = np.array(keys, dtype="<u8"), np.array(lengths, dtype=np.int64)
    starts = sizes.cumsum() - sizes
    names = np.stack([starts, sizes, np.array(numbers)], axis=1)[
        flat[starts].argsort(kind="stable")
    ]
    return {
        "labels": labels,
        "attr": attr,
        "keys": flat.tobytes(),
        "names": names.astype("<u4").tobytes(),
        "token_patterns": token_patterns,
    }


def _spelling(words: Sequence[str], label: str, is_any_case: bool) -> int:
    name = "".join(words)
    return get_string_id(f"{label} {is_any_case} {name.lower() if is_any_case else name}")


def _cutter(tokenizer: Callable[[str], Doc]) -> Callable[[str], list[Sequence[str]]]:
    """A function from a name to its tokens, and also to its words if those differ.

    Labelled files often keep "Coca-Cola" as one token where the tokenizer makes three. The
    tokenizer takes most of the time, so it sees only the words that it might cut, once each.
    """
    rules = tokenizer.rules or {} if isinstance(tokenizer, Tokenizer) else None
    known: dict[str, list[str]] = {}

    def tokens_of(text: str) -> list[str]:
        if rules is not None and _PLAIN_WORD.fullmatch(text) and text not in rules:
            return [text]
        if text not in known:
            known[text] = [token.text for token in tokenizer(text)]
        return known[text]

    def cuts_of(name: str) -> list[Sequence[str]]:
        words = name.split()
        tokens = [token for word in words for token in tokens_of(word)]
        return [cut for cut in ([tokens] if tokens == words else [tokens, words]) if cut]

    return cuts_of
