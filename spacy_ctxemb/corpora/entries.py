"""Entries: what a format finds in a file before there are tokens, as plain data.

A format that knows the tokens and their tags yields finished Docs. The others yield entries, a
text with spans or classes, and leave it to shared code to merge, check and tokenise them.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spacy.language import Language
from spacy.tokens import Doc

from .origin import Origin, check_label, check_text, tokenize

Located = tuple[Doc, Origin]

_START_NAMES = ("start", "start_offset", "begin", "start_char", "startoffset", "start_index")
_END_NAMES = ("end", "end_offset", "end_char", "endoffset", "end_index")
_LABEL_NAMES = ("label", "labels", "type", "entity", "entity_group", "entity_type", "tag")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,11}(\.0+|,00?|([.,][0-9]+)?[eE]\+?0?[0-9])?")


class Mark(NamedTuple):
    """A span by its characters.

    label: empty if something is there that cannot be learned. Its tokens then count as missing.
    quote: the span's text, where the file repeats it. line: its own, where it has one.
    """

    start: int
    end: int
    label: str
    quote: str | None = None
    line: int | None = None


@dataclass(slots=True)
class Entry:
    """A text with its annotation.

    second_text: makes it a pair of texts.
    is_complete: the labels and spans that it lacks do not apply. Otherwise they are unknown.
        Beside an intent, this is about the spans alone.
    may_be_unlabelled: the tool exports texts that nobody has labelled yet, so this is no fault.
    words, spaces: the tokens that the tool showed. is_sentence: they are one sentence.
    counts_utf16: whether the offsets are in UTF-16 units, or None if the file does not say.
    passes: entries that share this key each hold a part of one text's annotation.
    votes: entries that share this key are several people's answers to one question.
    """

    origin: Origin
    text: str
    marks: list[Mark] = field(default_factory=list)
    cats: dict[str, float] = field(default_factory=dict)
    is_complete: bool = True
    may_be_unlabelled: bool = False
    words: list[str] | None = None
    spaces: list[bool] | None = None
    is_sentence: bool = False
    counts_utf16: bool | None = None
    passes: Hashable = None
    votes: Hashable = None
    second_text: str | None = None

    def make_doc(self, nlp: Language) -> Doc:
        """A Doc without annotation. The tool's own tokens are kept if they spell the text."""
        words, spaces, origin = self.words, self.spaces, self.origin
        if words and not (spaces and _spelled(words, spaces) == self.text):
            words, spaces = _align_words(words, self.text) or (None, None)
        if not words:
            return tokenize(nlp, self.text, origin)
        check_text(self.text, origin)
        starts: list[bool | int | None] = [index == 0 for index in range(len(words))]
        return Doc(nlp.vocab, words, spaces, sent_starts=starts if self.is_sentence else None)


def _spelled(words: Iterable[str], spaces: Iterable[bool]) -> str:
    return "".join(f"{word} " if space else word for word, space in zip(words, spaces, strict=True))


def _align_words(words: Sequence[str], text: str) -> tuple[list[str], list[bool]] | None:
    """The words and spaces of a Doc that has this text, or None if the words are not the text's.

    White space other than one space after a word becomes a token, as spaCy's tokenizer has it.
    """
    found: list[str] = []
    spaces: list[bool] = []
    place = 0
    for word in [*filter(None, map(str.strip, words)), ""]:
        start = text.find(word, place) if word else len(text)
        if start < 0 or (gap := text[place:start]).strip():
            return None
        if found and gap.startswith(" "):
            spaces[-1], gap = True, gap[1:]
        for token in filter(None, (gap, word)):
            found.append(token)
            spaces.append(False)
        place = start + len(word)
    return found, spaces


def is_span(value: Any) -> bool:
    """Whether a value has the shape of a span, whatever else is wrong with it."""
    if isinstance(value, Mapping):
        return any(str(name).lower() in _START_NAMES for name in value)
    return isinstance(value, list | tuple) and len(value) > 2 and whole_number(value[1]) is not None


def parse_marks(span: Any, origin: Origin) -> list[Mark]:
    """A mark for each label of a span, given as `[start, end, label]` or as an object."""
    start = end = label = quote = None
    if isinstance(span, Mapping):
        fields = {str(name).lower(): value for name, value in span.items() if value is not None}
        start, end, label = (
            next((fields[name] for name in names if name in fields), None)
            for names in (_START_NAMES, _END_NAMES, _LABEL_NAMES)
        )
        quote = fields.get("text")
    elif isinstance(span, list | tuple) and len(span) in (3, 4):
        # doccano can put an id first, and others put the text last.
        has_id = len(span) == 4 and isinstance(span[2], int)
        start, end, label = span[1:] if has_id else span[:3]
        quote = span[3] if len(span) == 4 and not has_id else None
    start, end = whole_number(start), whole_number(end)
    labels = label if isinstance(label, list) else [label]
    if start is None or end is None or not all(isinstance(each, str | int) for each in labels):
        raise origin.error(f"a span needs a start, an end and a label, not {str(span)[:80]}.")
    names = [check_label(str(each), origin) for each in labels] or [""]
    return [Mark(start, end, name, quote if isinstance(quote, str) else None) for name in names]


def whole_number(value: Any) -> int | None:
    """Spreadsheets and pandas turn a whole number into a float, or a string like `2.2E+01`."""
    if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value := value.strip()):
        value = round(float(value.replace(",", ".")), 6)
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return None


def parse_cats(value: Any, origin: Origin) -> dict[str, float]:
    """The classes from one label, a list of labels, or an object that gives each 0 or 1."""
    if value is None or value == "":
        return {}
    if isinstance(value, Mapping):
        if not all(score in (0, 1, None) for score in value.values()):
            raise origin.error('each value under "cats" must be 0 or 1.')
        known = {name: score for name, score in value.items() if score is not None}
        return {check_label(str(name), origin): float(score) for name, score in known.items()}
    labels = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(label, str | int | float) for label in labels):
        raise origin.error("a label is a string or a number. For spans, use --task ner.")
    if len(labels) > len(set(labels)) and set(labels) <= {0, 1}:
        raise origin.error("a list of 0 and 1 does not name its labels. List the names.")
    return {check_label(str(label), origin): 1.0 for label in labels}
