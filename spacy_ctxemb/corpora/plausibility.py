"""Checks on the whole of what was read, for results that are unlikely to be meant."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from spacy.tokens import Doc

from ..errors import CtxembError, warn
from ..text.pairs import pair_lengths
from .annotations import ANSWERS
from .entries import Located
from .options import ReadOptions
from .origin import Origin
from .summary import Summary

_LONG_SENTENCE = 1000
_TOKENS_TRIED = 5000
# Chinese, Japanese and Thai put no spaces between their words.
_UNSPACED_RUN = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{7,}")


def summarized(
    name: str, docs: Iterable[Located], lang: str | None, options: ReadOptions
) -> Iterator[Located]:
    """Pass the Docs on, count them in the summary, and look at the whole once they are through."""
    summary = options.summary
    words: list[str] = []
    for doc, origin in docs:
        if options.wanted.texts == 2:
            _check_lengths(doc, origin, options)
        if summary.add(doc, origin, options.wanted) >= _LONG_SENTENCE:
            options.count(f"documents with a sentence of {_LONG_SENTENCE:,} tokens or more")
        if len(words) < _TOKENS_TRIED:
            words += [token.text for token in doc[:_TOKENS_TRIED] if not token.is_space]
        yield doc, origin
    faults = list(_describe_faults(summary))
    if not summary.tokens:
        raise CtxembError(" ".join([f"{name} is empty: it holds no labelled text.", *faults]))
    # Docs leave nothing to read in another way.
    if set(summary.readings) != {"spacy"}:
        for cause in (*_odd_words(words, lang), *_odd_counts(summary, options)):
            options.doubt(name, cause)
    for fault in faults:
        warn(fault)


def _check_lengths(doc: Doc, origin: Origin, options: ReadOptions) -> None:
    """Refuse a pair that the model would refuse, while its line is still known."""
    from ..layers.heads import text_pair  # It is slow to import, and few tasks need it.

    is_question = options.wanted is ANSWERS
    most = text_pair.MOST_QUESTION_WORDS if is_question else text_pair.MOST_WORDS
    if len(doc) > most:
        first, second = pair_lengths([doc])[0]
        if (length := first if is_question else max(first, second)) > most:
            kind = "question" if is_question else "text of a pair"
            raise origin.error(f"a {kind} has {length:,} words, and {most:,} are the most.")


def _describe_faults(summary: Summary) -> Iterator[str]:
    for (note, advice), places in summary.faults.items():
        first, *others = dict.fromkeys(places)
        path = f"{first.rpartition(', ')[0]}, "
        listed = "; ".join([first, *(place.removeprefix(path) for place in others[:4])])
        yield f"{len(places):,} {note} (first in {listed}). {advice}"


def _odd_words(words: Sequence[str], lang: str | None) -> Iterator[str]:
    unsplit = sum(len(run) for word in words for run in _UNSPACED_RUN.findall(word))
    if 3 * unsplit > sum(map(len, words)) and lang not in ("zh", "ja", "th", "xx"):
        yield (
            f"its script has no spaces, so the tokenizer for '{lang}' leaves long runs. Pass "
            "--lang zh, ja or th (in a config, `lang` under [nlp])."
        )
    if sum(word.count(" ") for word in words) > 1.5 * len(words):
        yield f"its tokens are whole texts, like {max(words[:20], key=len)!r:.60}. Check --task."


def _odd_counts(summary: Summary, options: ReadOptions) -> Iterator[str]:
    if not options.wanted.has_classes and summary.tokens == summary.documents >= 20:
        yield "every sentence is one token. Is there a blank line after each row?"
    if options.wanted.is_token_tags:
        if len(summary.labels) > max(summary.tokens / 4, 200):
            yield f"it has {len(summary.labels):,} different tags. Choose theirs with --column."
        return
    if summary.has_declared_labels:
        return
    for labels in (summary.labels - summary.slots, summary.slots):
        spellings: dict[str, str] = {}
        for label in sorted(labels):
            key = unicodedata.normalize("NFKC", label).casefold().rstrip(".") or label
            if (other := spellings.setdefault(key, label)) != label:
                yield f"{other!r} and {label!r} could be two labels. If not, spell them alike."
