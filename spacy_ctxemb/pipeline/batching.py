"""Batching Docs by their amount of text as well as by their number."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from spacy.tokens import Doc
from spacy.training import Example

from ..layers.shim import device_name, is_on_gpu
from ..predict.gpu_memory import batch_scale, in_halves

# On a CPU, this keeps the language model's steps wide, and its vectors within tens of megabytes.
_BATCH_CHARACTERS = 40_000
_SAMPLE_TOKENS = 3000


def process_in_batches(
    component: Any, docs: Iterable[Doc], batch_size: int, process: Callable[[list[Doc]], None]
) -> Iterator[Doc]:
    """The body of a component's `pipe`, with spaCy's error handling."""
    stream, characters = iter(docs), _BATCH_CHARACTERS * batch_scale(device_name(component.model))
    while batch := _next_batch(stream, batch_size, characters):
        try:
            if is_on_gpu(component.model):
                parts = in_halves(lambda part: process(batch[part]), slice(0, len(batch)))
                if len(parts) > 1:  # The next batches are of the size that has fitted.
                    characters = sum(map(characters_in, batch)) // len(parts)
            else:
                process(batch)
        except Exception as error:
            component.get_error_handler()(component.name, component, batch, error)
        else:
            yield from batch


def _next_batch(docs: Iterator[Doc], size: int, characters: int) -> list[Doc]:
    batch = []
    for doc in docs:
        batch.append(doc)
        characters -= characters_in(doc)
        if len(batch) >= size or characters <= 0:
            break
    return batch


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
