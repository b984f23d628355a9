"""Warnings for data that could be read, but is unlikely to be what the user meant."""

import re
from collections.abc import Iterable, Iterator

from ..errors import CtxembError, warn
from .entries import Located
from .options import ReadOptions

_LONG_SENTENCE = 1000
_DOCS_TRIED = 200
# Chinese, Japanese and Thai put no spaces between their words.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_LONGEST_UNSPACED_WORD = 6


def summarized(
    name: str, docs: Iterable[Located], lang: str | None, options: ReadOptions
) -> Iterator[Located]:
    """Pass the Docs on, count them in the summary, and look at the whole once they are through."""
    summary, read = options.summary, 0
    longest = characters = unsplit = 0
    for read, (doc, origin) in enumerate(docs, start=1):
        if (length := summary.add(doc, origin, options.task)) > longest:
            longest, place = length, origin
        if read <= _DOCS_TRIED and not (text := doc.text).isascii():
            runs = (len(_UNSPACED.findall(token.text)) for token in doc)
            unsplit += sum(run for run in runs if run > _LONGEST_UNSPACED_WORD)
        characters += len(text) if read <= _DOCS_TRIED else 0
        yield doc, origin
    if not read or not summary.tokens:
        raise CtxembError(f"{name} is empty: it holds no labelled text.")
    if 3 * unsplit > characters and lang not in ("zh", "ja", "th"):
        warn(
            f"{name} is in a script without spaces, which the tokenizer for '{lang}' leaves in "
            "long runs. Pass --lang zh, ja or th (in a config, `lang` under [nlp])."
        )
    if options.annotation == "categories":
        return
    if longest >= _LONG_SENTENCE:
        warn(
            f"{place}: a sentence of {longest:,} tokens. If it is several, put blank lines between "
            "them, or name the column of their ids with --sentence-column."
        )
    if summary.documents >= 20 and summary.tokens == summary.documents:
        warn(f"{name}: every sentence is one token. Is there a blank line after each row?")
    if options.annotation == "tags" and len(summary.labels) > max(summary.tokens / 4, 200):
        warn(
            f"{name} has {len(summary.labels):,} different tags. Choose their column with --column."
        )
    is_stored = all(reading == "spacy" for reading in summary.readings)
    if not summary.labels and not is_stored and options.annotation != "tags":
        warn(f"{name} holds no spans to learn. Check --task and --column.")
