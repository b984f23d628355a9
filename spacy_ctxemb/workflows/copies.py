"""Recognising copies of a text that were labelled in different ways."""

from collections import defaultdict
from collections.abc import Mapping

from ..tasks.answers import Record, text_key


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
