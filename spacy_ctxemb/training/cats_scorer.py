"""Scoring text categories."""

from collections.abc import Sequence

from spacy.tokens import Doc


def lists_every_label(references: Sequence[Doc]) -> bool:
    """Whether a label that a gold Doc leaves out is known not to apply to it.

    That is so if all Docs answer the same labels, or if they list only the labels that apply.
    Otherwise the texts were asked different questions, and a missing label is unknown.
    """
    annotated = [doc.cats for doc in references if doc.cats]
    return all(cats.keys() == annotated[0].keys() for cats in annotated) or all(
        all(cats.values()) for cats in annotated
    )
