"""Spans given by character offsets in JSONL, as Prodigy and doccano export them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ..errors import CtxembError, warn
from .jsonl import JsonRecord, read_records
from .options import SPANCAT_KEY, ReadOptions, warn_of_like_labels
from .origin import Origin
from .tokens import check_label, tokenize

_SPAN_FIELDS = ("spans", "entities", "ents", "label", "labels")
_CUT, _OVERLAPPING = "spans that cut a token", "spans that overlap a longer one"
_ADVICE = {
    _CUT: "Their tokens count as missing annotation. Mend the offsets, or the tokenizer.",
    _OVERLAPPING: "doc.ents cannot hold them. To learn them, use spaCy's spancat: --task spancat.",
}


def read_offsets(path: Path, nlp: Language, options: ReadOptions) -> Iterator[tuple[Doc, Origin]]:
    """A record that was rejected or ignored is left out, as is a rejected span."""
    if options.task in ("pos", "srl"):
        raise CtxembError(f"{path}: --task {options.task} takes column or CoNLL-U files, not JSON.")
    lines: dict[str, list[int]] = defaultdict(list)
    labels: set[str] = set()
    for record in read_records(path, options.encoding):
        if record.answer != "accept":
            options.counts["records that were rejected or ignored"] += 1
            continue
        doc = _make_doc(record, nlp)
        spans, cut = _find_spans(record, doc)
        labels.update(span.label_ for span in (*spans, *cut))
        entities = filter_spans(spans)
        taken = {token.i for span in entities for token in span}
        doubtful = {token.i for span in cut for token in span} - taken
        # A yes to one highlighted span says nothing about the other tokens.
        default = "missing" if record.fields.get("_view_id") == "ner" else "outside"
        doc.set_ents(entities, missing=[doc[i : i + 1] for i in doubtful], default=default)
        if options.task == "spancat" or default == "outside":
            doc.spans[SPANCAT_KEY] = spans
        lines[_CUT] += [record.line] * len(cut)
        if options.task != "spancat":
            lines[_OVERLAPPING] += [record.line] * (len(spans) - len(entities))
        yield doc, Origin(str(path), record.line)
    warn_of_like_labels(path, labels)
    if not labels:
        raise CtxembError(f"{path}: no accepted record has spans under {', '.join(_SPAN_FIELDS)}.")
    for fault, places in lines.items():
        if places:
            options.counts[fault] += len(places)
            listed = ", ".join(map(str, list(dict.fromkeys(places))[:5]))
            warn(f"{path}: {len(places)} {fault} (first in line {listed}). {_ADVICE[fault]}")


def _make_doc(record: JsonRecord, nlp: Language) -> Doc:
    """Prodigy keeps the tokens that its user saw."""
    text, tokens = record.text, record.fields.get("tokens")
    doc = tokenize(nlp, text, record.path, record.line)
    if not (isinstance(tokens, list) and all(isinstance(t, dict) for t in tokens)):
        return doc
    words = [token.get("text") for token in tokens]
    spaces = [bool(token.get("ws", True)) for token in tokens]
    if not all(word and isinstance(word, str) for word in words):
        return doc
    rebuilt = "".join(word + " " * space for word, space in zip(words, spaces, strict=True))
    return Doc(nlp.vocab, words=words, spaces=spaces) if rebuilt == text else doc


def _find_spans(record: JsonRecord, doc: Doc) -> tuple[list[Span], list[Span]]:
    """The distinct spans that fit the tokens, and the tokens around those that do not."""
    given = next((v for n in _SPAN_FIELDS if isinstance(v := record.fields.get(n), list) and v), [])
    spans, cut, text = [], [], doc.text
    accepted = [
        s for s in given if not isinstance(s, dict) or s.get("answer", "accept") == "accept"
    ]
    for start, end, label in dict.fromkeys(_parse_span(record, span) for span in accepted):
        if not 0 <= start < end <= len(text) or not (inner := text[start:end]).strip():
            raise record.error(f"the span {start} to {end} is empty, or lies outside the text.")
        start, end = start + len(inner) - len(inner.lstrip()), start + len(inner.rstrip())
        if (span := doc.char_span(start, end, label)) is not None:
            spans.append(span)
        else:
            cut.append(doc.char_span(start, end, label, alignment_mode="expand"))
    return spans, [span for span in cut if span is not None]


def _parse_span(record: JsonRecord, span: Any) -> tuple[int, int, str]:
    if isinstance(span, dict):
        span = {key.lower().removesuffix("_offset"): value for key, value in span.items()}
        span = [span.get("start"), span.get("end"), span.get("label")]
    if isinstance(span, list) and len(span) == 4 and isinstance(span[2], int):
        span = span[1:]  # doccano can put an id first.
    match span:
        case [int(start), int(end), str(label) | int(label)]:
            return start, end, check_label(str(label), record.path, record.line)
    raise record.error(f"a span needs a start, an end and a label, not {str(span)[:80]}.")
