"""A sentence in each line, as `word/TAG`, `word_TAG` or `word|TAG`. The Brown corpus is one."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ..entries import Located
from ..sources.source import Source
from ..spans.tags import TaggedWords, sentence_docs

_MARKS = "/|_"


def recognises(source: Source) -> bool:
    """Whether nearly every word of the first lines has a tag attached."""
    lines = [line.split() for line in source.filled_head]
    mark = _find_mark(lines)
    # One `word|TAG` in each line is a column file.
    return mark is not None and (mark != "|" or any(len(line) > 1 for line in lines))


def read(source: Source) -> Iterator[Located]:
    """A Doc for each line. If every line has one word, blank lines part the sentences."""
    options = source.options
    lines = [(number, line.split()) for number, line in enumerate(source.lines(), start=1)]
    if (mark := _find_mark([items for _, items in lines[:1000] if items])) is None:
        raise source.error("each word needs its tag attached, as in Mira/NNP.")
    is_vertical = all(len(items) < 2 for _, items in lines)
    groups = groupby(lines, lambda line: bool(line[1]) if is_vertical else line[0])
    runs = [[(n, item) for n, items in group for item in items] for _, group in groups]
    items = [item for block in runs for _, item in block]
    # spaCy's own samples have `word|POS|entity`.
    fields = 3 if all(item.count(mark) > 1 for item in items) and mark != "_" else 2
    column = options.column or (2 if options.wanted.is_token_tags else fields)
    if not isinstance(column, int) or not 2 <= column <= fields:
        raise source.error(f"--column {column} is none of a word's {fields} parts.")
    sentences = []
    for block in filter(None, runs):
        parts = [item.rsplit(mark, fields - 1) for _, item in block]
        for (number, item), found in zip(block, parts, strict=True):
            if len(found) < fields or not all(found):
                raise source.origin(number).error(f"{item!r:.80} is not a word, {mark} and a tag.")
        words = [found[0].replace("\\/", "/") for found in parts]
        tags = [found[column - 1] for found in parts]
        sentences.append(TaggedWords(source.origin(block[0][0]), words, tags))
    source.reading = f"words and tags joined by {mark}, with the tag in part {column}"
    yield from sentence_docs(source, sentences)


def _find_mark(lines: Sequence[Sequence[str]]) -> str | None:
    items = [item for line in lines for item in line]
    if all(len(line) == 1 and not set(line[0]).isdisjoint(",;") for line in lines):
        return None
    shares = {mark: sum(mark in item[1:-1] for item in items) / len(items) for mark in _MARKS}
    mark = max(shares, key=shares.__getitem__)
    return mark if shares[mark] > 0.8 else None
