"""Questions with their answers in a context: SQuAD 1.1 and 2.0, and Hugging Face's flat form."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, SpanGroup

from ...errors import CtxembError, warn
from ...text.answers import ANSWER_KEY, ANSWER_LABEL, EXACT_TEXTS
from ...text.pairs import join_pair, texts_of
from ..entries import Located, whole_number
from ..origin import Origin
from ..records import Record, decoded, listing
from ..source import Source
from ..tokens import tokenize

_ANSWER_FIELDS = ("answers", "answer", "answer_text", "label")
_NO_OFFSETS = (None, "", -1, "-1", "-1.0")
_EMPTY = "questions that are empty or have an empty context"
_MOVED = "answers whose offset does not match their text"
_LOST = "answers whose text is not in their context"
_UNPLACED = "answers without an offset whose text is in the context more than once"
_UNLABELLED = "questions without any answer"
_OUTCOMES = {
    _EMPTY: "They are left out.",
    _MOVED: "The nearest place that has the text is used.",
    _LOST: "They are left out, as is a question that has no other answer.",
    _UNPLACED: "The first place is used.",
    _UNLABELLED: "They are left out. If one cannot be answered, give it an empty list of answers.",
}
# The places that have each of those faults.
_Faults = dict[str, list[str]]


def recognises(source: Source) -> bool:
    """Whether it is anything but a folder, since questions have no other format."""
    return source.container != "folder"


def read(source: Source, nlp: Language) -> Iterator[Located]:
    """A pair of question and context for each question, with `doc.spans["answer"]`."""
    faults: _Faults = defaultdict(list)
    field = source.field("--column", source.options.column)
    if source.options.text_column is not None:
        raise CtxembError(
            '--text-column is not for questions. Name the texts "question" and "context".'
        )
    context, spelled = nlp.make_doc(""), ""
    for record in (each for outer in source.records() for each in _questions_in(outer)):
        origin, (question, text) = record.origin, _texts(record)
        name = record.first_of("id", "qid")
        place = f"{origin}" if name is None else f"{origin}, question {name!s:.40}"
        if not (question.strip() and text.strip()):
            faults[_EMPTY].append(place)
            continue
        if (answers := _answers(record, field, text, faults, place)) is None:
            continue
        if text != spelled:  # The questions on one context follow one another.
            context, spelled = tokenize(nlp, text, origin.path, origin.line, origin.unit), text
        asked = tokenize(nlp, question.strip(), origin.path, origin.line, origin.unit)
        yield _with_answers(join_pair(asked, context), answers), origin
    if not (spelled or faults or source.has_header):
        raise CtxembError(
            f'{source.name} has no rows below a header with "question", "context" and "answer".'
        )
    for fault, outcome in _OUTCOMES.items():
        if places := faults[fault]:
            source.options.count(fault, len(places))
            message = f"{places[0]}: the first of {len(places):,} {fault}. {outcome}"
            if not spelled:
                raise CtxembError(f"{message} No question remains.")
            warn(message)


def _questions_in(record: Record) -> Iterator[Record]:
    """A file has articles, an article has paragraphs, and a paragraph has questions."""
    inner = next((key for key in ("data", "paragraphs", "qas") if key in record.fields), None)
    if inner is None:
        yield record
        return
    items = record.fields[inner]
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        raise record.origin.error(f'"{inner}" must be a list of objects.')
    shared = {"context": record.fields["context"]} if "context" in record.fields else {}
    for item in items:
        yield from _questions_in(Record(record.origin, shared | item))


def _texts(record: Record) -> tuple[str, str]:
    question, context = record.first_of("question", "first"), record.first_of("context", "second")
    has_fields = {"question", "context"} <= record.fields.keys() or None not in (question, context)
    if not has_fields or not all(isinstance(each, str | None) for each in (question, context)):
        raise record.origin.error(
            f'a question needs the strings "question" and "context". Its fields are '
            f"{listing(record.names)}."
        )
    return question or "", context or ""


def _answers(
    record: Record, field: str | None, context: str, faults: _Faults, place: str
) -> list[tuple[int, str]] | None:
    """The offset and text of each answer. None if the question cannot be learned from."""
    if str(record.fields.get("is_impossible")).lower() in ("true", "1"):
        return []
    given = record.first_of(*[field] if field else _ANSWER_FIELDS)
    # A table's cell may spell out a list, but an answer may also look like one.
    given = given if isinstance(given, str) and given in context else decoded(given)
    listed = _listed(
        [] if given in (None, "") else given, record.fields.get("answer_start"), record.origin
    )
    if given in (None, "") or (not listed and "is_impossible" in record.fields):
        faults[_UNLABELLED].append(place)
        return None
    found = []
    for start, text in listed:
        starts = _occurrences(text.strip(), context)
        if not (starts and text.strip()):
            faults[_LOST].append(place)
            continue
        if start is None:
            faults[_UNPLACED] += [place] * (len(starts) > 1)
        elif context.startswith(text.strip(), start := start + len(text) - len(text.lstrip())):
            starts = [start]
        else:
            faults[_MOVED].append(place)
            starts = [min((abs(other - start), other) for other in starts)[1]]
        found.append((starts[0], text.strip()))
    return list(dict.fromkeys(found)) if found or not listed else None


def _occurrences(text: str, context: str) -> list[int]:
    """Where the text stands in the context: as whole words if it ever does, and else anywhere."""
    patterns = rf"(?<!\w){re.escape(text)}(?!\w)", re.escape(text)
    found = ([match.start() for match in re.finditer(each, context)] for each in patterns)
    return next(filter(None, found), [])


def _listed(answers: Any, start: Any, origin: Origin) -> list[tuple[int | None, str]]:
    """Answers are a text, a list of texts or of objects, or an object of lists."""
    if isinstance(answers, Mapping) and isinstance(texts := answers.get("text"), list):
        starts = answers.get("answer_start", [None] * len(texts))
        if not isinstance(starts, list) or len(starts) != len(texts):
            raise origin.error('"text" and "answer_start" must be lists of the same length.')
        answers = [{"text": t, "answer_start": s} for t, s in zip(texts, starts, strict=True)]
    found: list[tuple[int | None, str]] = []
    for answer in answers if isinstance(answers, list) else [answers]:
        text, offset = answer, start
        if isinstance(answer, Mapping):
            text, offset = answer.get("text"), answer.get("answer_start")
        if not isinstance(text, str | int | float):
            example = '{"text": "Oslo", "answer_start": 12}'
            raise origin.error(f"an answer is like {example}, not {answer!r:.60}.")
        if offset not in _NO_OFFSETS and whole_number(offset) is None:
            raise origin.error(f'"answer_start" must be a whole number, not {offset!r:.40}.')
        found.append((None if offset in _NO_OFFSETS else whole_number(offset), str(text)))
    return found


def _with_answers(doc: Doc, answers: list[tuple[int, str]]) -> Doc:
    """An answer that begins or ends inside a token takes the whole token."""
    offset = texts_of(doc)[1].start_char
    extents = [(offset + start, offset + start + len(text)) for start, text in answers]
    spans: Any = [doc.char_span(*each, ANSWER_LABEL, alignment_mode="expand") for each in extents]
    attrs = {EXACT_TEXTS: [text for _, text in answers]}
    doc.spans[ANSWER_KEY] = SpanGroup(doc, name=ANSWER_KEY, spans=spans, attrs=attrs)
    return doc
