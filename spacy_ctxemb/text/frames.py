"""Semantic frames in a span group: each predicate, labelled V, is followed by its arguments."""

from collections.abc import Iterable
from typing import NamedTuple

from spacy.tokens import Span

SRL_KEY, PREDICATE = "srl", "V"


class Frame(NamedTuple):
    """A predicate and its arguments. An argument's role is its `label_`."""

    predicate: Span
    arguments: list[Span]


def group_frames(spans: Iterable[Span]) -> list[Frame]:
    """Read the frames out of a span group.

    A span without a label is a predicate too, so that users can give `doc[i : i + 1]`.
    """
    frames: list[Frame] = []
    for span in spans:
        if span.label_ in (PREDICATE, ""):
            frames.append(Frame(span, []))
        elif frames:
            frames[-1].arguments.append(span)
    return frames
