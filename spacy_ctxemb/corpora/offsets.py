"""Docs from entries whose spans are given by character offsets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ..errors import CtxembError, warn
from .agreement import merge_entries
from .entries import Entry, Located, Mark
from .options import SPANCAT_KEY, ReadOptions, warn_of_like_labels
from .origin import Origin
from .rulers import matches_quote, to_code_points
from .tokens import align_words, check_text, tokenize

_CUT, _OVERLAPPING = "spans that cut a token", "spans that overlap a longer one"
_MISPLACED = "spans whose text stands elsewhere than their offsets say"
_MISQUOTED = "spans whose text is not the one at their offsets"
_NO_WORD = "spans that are not one token"
_ADVICE = {
    _CUT: "Their tokens count as missing annotation. Mend the offsets, or the tokenizer.",
    _OVERLAPPING: "doc.ents cannot hold them. To learn them, use spaCy's spancat: --task spancat.",
    _MISPLACED: "They count as missing annotation. Was the text changed after it was labelled?",
    _MISQUOTED: "The offsets are used.",
    _NO_WORD: "A tag belongs to one token, so they are left out. For entities, use --task ner.",
}
_Faults = dict[str, list[Origin]]


def span_docs(entries: Sequence[Entry], nlp: Language, options: ReadOptions) -> Iterator[Located]:
    """A Doc for each text, with its spans as the task's entities, span group or tags."""
    faults: _Faults = defaultdict(list)
    for _, of_file in groupby(entries, lambda entry: entry.origin.path):
        to_code_points(list(of_file), options)
    for entry in entries:
        entry.marks = [_checked(entry, mark, faults) for mark in entry.marks]
    labels = {mark.label for entry in entries for mark in entry.marks} - {""}
    if not any(entry.marks for entry in entries):
        raise CtxembError(
            f"{entries[0].origin.path}: no accepted record has spans. Check --task, or name the "
            "field of the spans with --column."
        )
    for entry in merge_entries(entries, options):
        if not entry.text.strip():
            options.count("records without text, which were left out")
            continue
        doc = _make_doc(entry, nlp)
        _annotate(doc, entry, options, faults)
        yield doc, entry.origin
    warn_of_like_labels(entries[0].origin.path, labels)
    for fault, advice in _ADVICE.items():
        if places := faults[fault]:
            options.count(fault, len(places))
            first = places[0]
            lines = list(dict.fromkeys(str(p.line) for p in places if p.path == first.path))
            listed = f"first in {first.unit} {', '.join(lines[:5])}"
            warn(f"{first.path}: {len(places)} {fault} ({listed}). {advice}")


def _checked(entry: Entry, mark: Mark, faults: _Faults) -> Mark:
    """The mark without white space at its ends, and without its label if it is misplaced."""
    text, (start, end, label, quote, line) = entry.text, mark
    origin = entry.origin._replace(line=line) if line else entry.origin
    if not 0 <= start < end <= len(text):
        raise origin.error(f"the span {start} to {end} is empty, or lies outside the text.")
    if not matches_quote(text, mark):
        is_elsewhere = bool(quote and quote.strip() in text and quote not in text[start:end])
        faults[_MISPLACED if is_elsewhere else _MISQUOTED].append(origin)
        label = "" if is_elsewhere else label
    if not (inner := text[start:end]).strip():
        if quote is None:
            raise origin.error(f"the span {start} to {end} is empty: it holds only white space.")
        return Mark(start, end, "")  # A slip of the mouse in an annotation tool.
    return Mark(start + len(inner) - len(inner.lstrip()), start + len(inner.rstrip()), label)


def _make_doc(entry: Entry, nlp: Language) -> Doc:
    """The tool's own tokens are kept if they spell the text."""
    words, spaces, origin = entry.words, entry.spaces, entry.origin
    if words and not (spaces and _spelled(words, spaces) == entry.text):
        words, spaces = align_words(words, entry.text) or (None, None)
    if not words:
        return tokenize(nlp, entry.text, origin.path, origin.line, origin.unit)
    check_text(entry.text, origin)
    starts: list[bool | int | None] = [index == 0 for index in range(len(words))]
    return Doc(nlp.vocab, words, spaces, sent_starts=starts if entry.is_sentence else None)


def _spelled(words: Iterable[str], spaces: Iterable[bool]) -> str:
    return "".join(word + " " * space for word, space in zip(words, spaces, strict=True))


def _annotate(doc: Doc, entry: Entry, options: ReadOptions, faults: _Faults) -> None:
    spans: list[Span] = []
    doubtful: set[int] = set()
    for start, end, label, *_ in dict.fromkeys(entry.marks):
        if label and (span := doc.char_span(start, end, label)) is not None:
            spans.append(span)
            continue
        faults[_CUT] += [entry.origin] * bool(label)
        doubtful.update(t.i for t in doc.char_span(start, end, alignment_mode="expand") or ())
    if options.annotation == "tags":
        for span in spans:
            if len(span) == 1:
                span[0].tag_ = span.label_
            else:
                faults[_NO_WORD].append(entry.origin)
        return
    entities = filter_spans(spans)
    doubtful -= {token.i for span in entities for token in span}
    default = "outside" if entry.is_complete else "missing"
    doc.set_ents(entities, missing=[doc[i : i + 1] for i in doubtful], default=default)
    if options.annotation == "nested spans" or entry.is_complete:
        doc.spans[SPANCAT_KEY] = spans
    if options.annotation != "nested spans":
        faults[_OVERLAPPING] += [entry.origin] * (len(spans) - len(entities))
