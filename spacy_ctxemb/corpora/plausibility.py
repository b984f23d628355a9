"""Warnings for data that could be read, but is unlikely to be what the user meant."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..errors import CtxembError, warn
from .entries import Located
from .options import ReadOptions
from .summary import Summary

_LONG_SENTENCE = 1000
_TOKENS_TRIED = 5000
# Chinese, Japanese and Thai put no spaces between their words.
_UNSPACED_RUN = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{7,}")


def summarized(
    name: str, docs: Iterable[Located], lang: str | None, options: ReadOptions
) -> Iterator[Located]:
    """Pass the Docs on, count them in the summary, and look at the whole once they are through."""
    summary, longest, place = options.summary, 0, None
    words: list[str] = []
    for doc, origin in docs:
        if (length := summary.add(doc, origin, options.task)) > longest:
            longest, place = length, origin
        if len(words) < _TOKENS_TRIED:
            words += [token.text for token in doc[:_TOKENS_TRIED] if not token.is_space]
        yield doc, origin
    if not longest:
        raise CtxembError(f"{name} is empty: it holds no labelled text.")
    _check_words(name, words, lang)
    if options.annotation in ("categories", "answers"):
        return
    if longest >= _LONG_SENTENCE:
        warn(
            f"{place}: a sentence of {longest:,} tokens. If it is several, put blank lines between "
            "them, or name the column of their ids with --sentence-column."
        )
    _check_counts(name, summary, is_pos=options.annotation == "tags")


def _check_words(name: str, words: Sequence[str], lang: str | None) -> None:
    unsplit = sum(len(run) for word in words for run in _UNSPACED_RUN.findall(word))
    if 3 * unsplit > sum(map(len, words)) and lang not in ("zh", "ja", "th"):
        warn(
            f"{name} is in a script without spaces, which the tokenizer for '{lang}' leaves in "
            "long runs. Pass --lang zh, ja or th (in a config, `lang` under [nlp])."
        )
    if sum(word.count(" ") for word in words) > 1.5 * len(words):
        example = max(words[:20], key=len)
        warn(
            f"{name}: its tokens are whole texts, like {example!r:.60}. Check --task and --format."
        )


def _check_counts(name: str, summary: Summary, is_pos: bool) -> None:
    if summary.documents >= 20 and summary.tokens == summary.documents:
        warn(f"{name}: every sentence is one token. Is there a blank line after each row?")
    if is_pos and len(summary.labels) > max(summary.tokens / 4, 200):
        warn(f"{name} has {len(summary.labels):,} different tags. Choose theirs with --column.")
    # Docs may hold what the caller wants under any key.
    if not summary.labels and not is_pos and set(summary.readings) != {"spacy"}:
        warn(f"{name} holds no spans to learn. Check --task and --column.")
