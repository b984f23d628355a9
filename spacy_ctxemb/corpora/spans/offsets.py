"""Docs from entries whose spans are given by character offsets."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ...errors import CtxembError
from ..annotations import SPANCAT_KEY
from ..classes import with_all_classes
from ..entries import Entry, Located, Mark
from ..options import ReadOptions
from .offset_units import matches_quote, to_code_points
from .votes import merge_entries

_CUT = "spans that cut a token, which count as missing annotation"
_OVERLAPPING = "spans that overlap a longer one, which were left out"
_MISPLACED = "spans whose text stands elsewhere, which count as missing annotation"
_MISQUOTED = "spans whose text is nowhere, which were read by their offsets"
_NO_WORD = "spans that are not one token, which were left out"
# Searching a longer text for each span would take too long, so a doubtful span is not learned.
_LONGEST_SEARCHED = 20_000


def span_docs(entries: Sequence[Entry], nlp: Language, options: ReadOptions) -> Iterator[Located]:
    """A Doc for each text, with its spans as the task's entities, span group, tags or slots."""
    path = entries[0].origin.path
    for _, of_file in groupby(entries, lambda entry: entry.origin.path):
        to_code_points(list(of_file), options)
    for entry in entries:
        entry.marks = [_checked(entry, mark, options) for mark in entry.marks]
    has_marks = any(entry.marks for entry in entries)
    if not has_marks and not options.wanted.has_classes:
        raise CtxembError(
            f"{path}: no accepted record has spans. Check --task, or name the field of the spans "
            "with --column."
        )
    entries = merge_entries(entries, options)
    labelled: Iterable[tuple[Entry, dict[str, float]]] = ((entry, {}) for entry in entries)
    if options.wanted.has_classes:
        labelled = with_all_classes(entries, options)
    else:
        _check_finished([entry for entry in entries if entry.may_be_unlabelled], options)
    for entry, cats in labelled:
        if not entry.text.strip():
            options.left_out("records without text")
            continue
        # Where no text has a slot, nobody has looked for them.
        entry.is_complete &= has_marks
        options.count("texts without annotation of slots", bool(cats and not entry.is_complete))
        doc = entry.make_doc(nlp)
        doc.cats = cats
        _annotate(doc, entry, options)
        yield doc, entry.origin
    if options.counts[_CUT] > max(2, sum(len(entry.marks) for entry in entries) / 2):
        options.doubt(
            path,
            "most spans cut a token. Offsets count characters from 0, and end after the span. If "
            "they do so here, pass --lang for a tokenizer that fits.",
        )


def _check_finished(entries: Sequence[Entry], options: ReadOptions) -> None:
    """Some tools export a text that nobody has opened like one that has no spans."""
    marked = [index for index, entry in enumerate(entries) if entry.marks]
    if not marked:
        return
    # The chance that a text has no spans, in the stretch that was surely annotated.
    chance = 1 - (len(marked) + 1) / (marked[-1] - marked[0] + 3)
    for run in (entries[marked[-1] + 1 :], entries[: marked[0]]):
        if len(run) >= 5 and chance ** len(run) < 1e-5:
            options.doubt(
                run[0].origin,
                f"from here, {len(run):,} texts in a row have no span. They could have none, or "
                "never have been annotated. In the second case, remove them.",
            )


def _checked(entry: Entry, mark: Mark, options: ReadOptions) -> Mark:
    """The mark without white space at its ends, and without its label if it is misplaced."""
    text, (start, end, label, quote, line) = entry.text, mark
    origin = entry.origin._replace(line=line) if line else entry.origin
    if not 0 <= start < end <= len(text):
        raise origin.error(f"the span {start} to {end} is empty, or lies outside the text.")
    if not matches_quote(text, mark):
        is_there = len(text) > _LONGEST_SEARCHED or str(quote).strip() in text
        is_elsewhere = bool(quote and is_there and quote not in text[start:end])
        advice = "Was the text changed after it was labelled?"
        options.report(_MISPLACED if is_elsewhere else _MISQUOTED, origin, advice)
        label = "" if is_elsewhere else label
    if not (inner := text[start:end]).strip():
        if quote is None:
            raise origin.error(f"the span {start} to {end} is empty: it holds only white space.")
        return Mark(start, end, "")  # A slip of the mouse in an annotation tool.
    return Mark(start + len(inner) - len(inner.lstrip()), start + len(inner.rstrip()), label)


def _annotate(doc: Doc, entry: Entry, options: ReadOptions) -> None:
    spans: list[Span] = []
    doubtful: set[int] = set()
    for start, end, label, *_ in dict.fromkeys(entry.marks):
        if label and (span := doc.char_span(start, end, label)) is not None:
            spans.append(span)
            continue
        if label:
            options.report(_CUT, entry.origin, "Mend the offsets, or the tokenizer.")
        doubtful.update(t.i for t in doc.char_span(start, end, alignment_mode="expand") or ())
    wanted = options.wanted
    if wanted.is_token_tags:
        for span in spans:
            if len(span) == 1:
                span[0].tag_ = span.label_
            else:
                options.report(_NO_WORD, entry.origin, "For entities, use --task ner.")
        return
    entities = filter_spans(spans)
    doubtful -= {token.i for span in entities for token in span}
    default = "outside" if entry.is_complete else "missing"
    doc.set_ents(entities, missing=[doc[i : i + 1] for i in doubtful], default=default)
    if wanted.may_overlap or (entry.is_complete and not wanted.has_classes):
        doc.spans[SPANCAT_KEY] = spans
    if not wanted.may_overlap:
        for _ in range(len(spans) - len(entities)):
            options.report(_OVERLAPPING, entry.origin, "To learn them, use --task spancat.")
