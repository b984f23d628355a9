"""Keeping the memory of texts with very many classes in proportion to the number of texts."""

from collections.abc import Iterable, Iterator

from spacy.language import Language
from spacy.pipeline import TextCategorizer
from spacy.tokens import Doc

# Up to this many labels, a value for each takes less memory than a short Doc does.
_MOST_LISTED_LABELS = 100


def has_exclusive_classes(nlp: Language) -> bool:
    """Whether a pipeline has classifiers, and each of them reads a missing label as 0."""
    pipes = [pipe for _, pipe in nlp.components if isinstance(pipe, TextCategorizer)]
    return bool(pipes) and not any(pipe.support_missing_values for pipe in pipes)


def drop_zero_cats(docs: Iterable[Doc]) -> Iterator[Doc]:
    """Remove the zeros from the `cats` of Docs that list very many exclusive classes.

    The first Doc keeps them, so that a classifier still finds every label, and in their order.
    """
    for number, doc in enumerate(docs):
        if number and len(doc.cats) > _MOST_LISTED_LABELS:
            doc.cats = {label: value for label, value in doc.cats.items() if value}
        yield doc
