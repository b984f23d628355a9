"""Matching the patterns of spaCy's `Matcher` in a time that follows the length of the text.

With `"OP": "+"`, the `Matcher` lists every part of a run of n tokens, which is n² / 2 matches. So
for patterns that repeat, it only tests single tokens here, and a table finds the longest matches.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from spacy.matcher import Matcher
from spacy.tokens import Doc
from spacy.vocab import Vocab

from .tags import LabelledSpan

TokenPattern = list[dict[str, Any]]

_NO_MATCH = -1
_BRACES = re.compile(r"\{(\d+,?\d*|,\d+)\}")
_COUNTS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("1", "!"), (1, 1)),
    "?": (0, 1),
    "*": (0, None),
    "+": (1, None),
}


class _Step(NamedTuple):
    """A token that passes the test with this key. It may be left out, or come many times."""

    test: int
    is_optional: bool
    repeats: bool


class TokenPatterns:
    """Labelled patterns. Of a pattern that repeats, not every match is listed.

    Those that are listed are the longest from each token, the longest up to each token, and the
    single tokens. So each token is still first, inner, last or alone wherever it is in any match.
    """

    def __init__(self, vocab: Vocab, patterns: Iterable[tuple[str, TokenPattern]]) -> None:
        self._strings, self._whole, self._tests = vocab.strings, Matcher(vocab), Matcher(vocab)
        self._repeating: list[tuple[str, list[_Step]]] = []
        for label, pattern in patterns:
            if all(operator_of(token) in ("1", "!", "?") for token in pattern):
                self._whole.add(label, [pattern])
            else:
                self._repeating.append((label, [s for t in pattern for s in self._steps_for(t)]))

    def _steps_for(self, token: dict[str, Any]) -> list[_Step]:
        operator = operator_of(token)
        test = {key: value for key, value in token.items() if key.upper() != "OP"}
        if operator == "!":
            test["OP"] = "!"
        key = self._strings.add(repr(test))
        if not self._tests.has_key(key):
            self._tests.add(key, [[test]])
        least, most = counts_of(operator)
        optional = [_Step(key, True, most is None)] * (1 if most is None else most - least)
        return [_Step(key, False, False)] * least + optional

    def find(self, doc: Doc, breaks: Sequence[int] = ()) -> Iterator[LabelledSpan]:
        """The matches. No pattern repeats over one of the `breaks`, which are starts of tokens."""
        whole: Any = self._whole(doc) if self._whole else ()
        yield from ((start, end, self._strings[key]) for key, start, end in whole)
        if not self._repeating:
            return
        # Each break takes a place of its own, which passes no test.
        places = np.arange(len(doc)) + np.searchsorted(breaks, np.arange(len(doc)), "right")
        tokens = {place: token for token, place in enumerate(places.tolist())}
        last = len(doc) + len(breaks) - 1
        hits: dict[int, list[int]] = defaultdict(list)
        passed: Any = self._tests(doc)
        for key, start, _ in sorted(passed):
            hits[key].append(int(places[start]))
        mirrored = {key: [last - place for place in own[::-1]] for key, own in hits.items()}
        for label, steps in self._repeating:
            if any(step.test not in hits and not step.is_optional for step in steps):
                continue
            found = [(place, place) for place in _single_places(steps, hits)]
            found += _longest(steps, hits, last + 1)
            found += [(last - b, last - a) for a, b in _longest(steps[::-1], mirrored, last + 1)]
            yield from ((tokens[first], tokens[final] + 1, label) for first, final in found)


def operator_of(token: dict[str, Any]) -> str:
    """The `OP` of one token's pattern, and "1" if it has none."""
    return str(next((value for key, value in token.items() if key.upper() == "OP"), None) or "1")


def counts_of(operator: str) -> tuple[int, int | None]:
    """The least and the most tokens that an operator takes. None is any number."""
    if operator in _COUNTS:
        return _COUNTS[operator]
    if not _BRACES.fullmatch(operator):
        raise ValueError(f"OP is !, ?, +, * or a count such as {{2,4}}, not {operator!r}.")
    least, comma, most = operator.strip("{}").partition(",")
    if not comma:
        return int(least), int(least)
    return int(least or 0), int(most) if most else None


def _single_places(steps: Sequence[_Step], hits: dict[int, list[int]]) -> list[int]:
    needed = [step for step in steps if not step.is_optional]
    if len(needed) > 1:
        return []
    return [place for step in needed or steps for place in hits.get(step.test, ())]


def _longest(
    steps: Sequence[_Step], hits: dict[int, list[int]], size: int
) -> list[tuple[int, int]]:
    """The first and last place of the longest match from each place that has one."""
    # Where the steps that remain can end at the farthest, from each place.
    ends = np.arange(size + 1)
    for step in reversed(steps):
        later, ends = ends, ends.copy() if step.is_optional else np.full(size + 1, _NO_MATCH)
        following = ends if step.repeats else later
        for place in reversed(hits.get(step.test, [])):
            ends[place] = max(ends[place], following[place + 1])
    starts = np.flatnonzero(ends > np.arange(size + 1))
    return list(zip(starts.tolist(), (ends[starts] - 1).tolist(), strict=True))
