"""Batching Docs by their amount of text as well as by their number."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from spacy.tokens import Doc
from spacy.training import Example

# This keeps the language model's steps wide, and its vectors within tens of megabytes.
_BATCH_CHARACTERS = 40_000
_SAMPLE_TOKENS = 3000


def process_in_batches(
    component: Any, docs: Iterable[Doc], batch_size: int, process: Callable[[list[Doc]], None]
) -> Iterator[Doc]:
    """The body of a component's `pipe`, with spaCy's error handling."""
    for batch in _batches(docs, batch_size):
        try:
            process(batch)
        except Exception as error:
            component.get_error_handler()(component.name, component, batch, error)
        else:
            yield from batch


def _batches(docs: Iterable[Doc], batch_size: int) -> Iterator[list[Doc]]:
    batch: list[Doc] = []
    characters = 0
    for doc in docs:
        batch.append(doc)
        characters += characters_in(doc)
        if len(batch) >= batch_size or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def characters_in(doc: Doc) -> int:
    """The length of a Doc's text up to its last token, without building `doc.text`."""
    if not len(doc):
        return 0
    last = doc[-1]
    return last.idx + len(last)


def sample_docs(examples: Iterable[Example]) -> list[Doc]:
    """Enough Docs for a layer to take statistics from."""
    docs, tokens = [], 0
    for example in examples:
        docs.append(example.predicted)
        if (tokens := tokens + len(example.predicted)) >= _SAMPLE_TOKENS:
            break
    return docs
