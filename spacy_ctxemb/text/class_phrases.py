"""Turning the names and descriptions of classes into text that a sentence encoder can read."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

_PLACEHOLDER = re.compile(
    r"(label|lbl|class|cls|category|cat|intent|topic|cluster|group|type|tag)? ?(\d[\d ]*|[a-z])?"
)


def class_phrases(labels: Sequence[str], descriptions: Mapping[str, str]) -> list[tuple[int, str]]:
    """What is known of the classes in words: pairs of a label's number and a phrase."""
    phrases = []
    for number, label in enumerate(labels):
        if name := name_in_words(label):
            phrases.append((number, name))
        if description := descriptions.get(label, "").strip():
            phrases.append((number, description))
    return phrases


def name_in_words(label: str) -> str:
    """From `card_arrival` or `CardArrival` to "card arrival". `3` and `LABEL_3` give nothing."""
    spaced = "".join(_gap(label, place) + each for place, each in enumerate(label))
    # Marks belong to their letters, and `\w` would cut the words of Hindi or Thai at them.
    kept = (each if unicodedata.category(each)[0] in "LMN" else " " for each in spaced)
    name = " ".join("".join(kept).lower().split()).removeprefix("label ")
    is_a_word = name.isalpha() and len(name) > 1
    return "" if _PLACEHOLDER.fullmatch(name) and not is_a_word else name


def _gap(label: str, place: int) -> str:
    """A space if a new word starts here, as at the B of "aB" or of "ABc", or at a number."""
    before, own, after = label[place - 1 : place], label[place], label[place + 1 : place + 2]
    if own.isupper() and (before.islower() or (before.isupper() and after.islower())):
        return " "
    return " " if before.isalpha() and own.isdigit() else ""
