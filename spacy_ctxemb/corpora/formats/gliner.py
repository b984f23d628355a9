"""GLiNER's JSON: a list of tokens, and spans that give their first and their last token."""

from collections.abc import Iterator

from ..entries import Entry, parse_marks
from ..sources.records import decoded, is_list_of
from ..sources.source import Source
from ..spans.tags import words_entry


def recognises(source: Source) -> bool:
    """Whether the records have GLiNER's two fields."""
    return {"tokenized_text", "ner"} <= set(source.names)


def read(source: Source) -> Iterator[Entry]:
    """An entry for each record."""
    source.reading = "tokens from tokenized_text, spans from ner, with the token at their end"
    for record in source.records():
        origin = record.origin
        words, spans = (decoded(record.get(name)) for name in ("tokenized_text", "ner"))
        if not is_list_of(words, str):
            raise origin.error('"tokenized_text" must be a list of words.')
        if not isinstance(spans, list):
            raise origin.error('"ner" must be a list of spans, such as [[0, 1, "person"]].')
        marks = [mark for span in spans for mark in parse_marks(span, origin)]
        for first, last, *_ in marks:
            if not 0 <= first <= last < len(words):
                raise origin.error(
                    f"the span {first} to {last} is not within the tokens 0 to {len(words) - 1}. "
                    "Its second number is its last token."
                )
        yield words_entry(origin, words, [(m.start, m.end + 1, m.label) for m in marks])
