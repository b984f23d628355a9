"""Recognising copies of a text, and copies that were labelled in different ways."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise

from spacy.tokens import Doc

from ..analysis.errors import Record
from ..text.sentences import split_sentences


@dataclass(frozen=True)
class Repeats:
    """How many of the scored texts, and of their sentences, the training data has too."""

    texts: int = 0
    repeated_texts: int = 0
    sentences: int = 0
    repeated_sentences: int = 0

    def __add__(self, other: "Repeats") -> "Repeats":
        return Repeats(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        told = f"{self.repeated_texts:,} of its {self.texts:,} texts"
        if self.sentences > self.texts:
            told += f", and {self.repeated_sentences:,} of their {self.sentences:,} sentences,"
        return f"{told} repeat training text."


def text_key(text: str) -> str:
    """The same for texts that differ only in case and white space, as a tokenised copy does."""
    return "".join(text.split()).casefold()


def count_repeats(held: Sequence[Doc], trained_on: Sequence[Doc]) -> Repeats:
    """Sentences are counted too, since documents such as contracts share most of their clauses."""
    known_texts = {text_key(doc.text) for doc in trained_on}
    known_sentences = set(_sentence_keys(trained_on))
    sentences = _sentence_keys(held)
    return Repeats(
        len(held),
        sum(text_key(doc.text) in known_texts for doc in held),
        len(sentences),
        sum(sentence in known_sentences for sentence in sentences),
    )


def _sentence_keys(docs: Sequence[Doc]) -> list[str]:
    return [
        text_key(doc[start:end].text)
        for doc in docs
        for start, end in pairwise([*split_sentences(doc), len(doc)])
    ]


def find_conflicts(records: Mapping[int, Record]) -> list[list[list[int]]]:
    """For each text that has several labellings, the numbers of the records with each one."""
    copies: dict[str, list[int]] = defaultdict(list)
    for number, record in records.items():
        copies[text_key(record.text)].append(number)
    conflicts = []
    for numbers in (numbers for numbers in copies.values() if len(numbers) > 1):
        labellings = defaultdict(list)
        for number in numbers:
            labellings[_labelling(records[number])].append(number)
        if len(labellings) > 1:
            conflicts.append(list(labellings.values()))
    return conflicts


def _labelling(record: Record) -> frozenset[tuple[int, int, str]]:
    """The gold answers, at places that do not count white space."""
    places = [0]
    for character in record.text:
        places.append(places[-1] + len(text_key(character)))
    return frozenset((places[a.start], places[a.end], a.label) for a in record.gold)
