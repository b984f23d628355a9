"""Questions with their answers in a context: SQuAD 1.1 and 2.0, and Hugging Face's flat form."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from spacy.tokens import Doc, SpanGroup

from ...errors import CtxembError
from ...io.tables import plain_name
from ...text.pairs import join_pair, texts_of
from ...text.span_groups import ANSWER_KEY, ANSWER_LABEL, EXACT_TEXTS
from ..entries import Located, whole_number
from ..options import ReadOptions
from ..origin import Origin, tokenize
from ..sources.field_names import FLAGS, listing
from ..sources.records import Record, decoded, is_list_of
from ..sources.source import Source

_ANSWER_FIELDS = ("answers", "answer", "answertext", "label")
# The fields that say whether a question has no answer, and the value that says so.
_IMPOSSIBLE = dict.fromkeys(("isimpossible", "impossible", "unanswerable", "noanswer"), True)
_IMPOSSIBLE |= dict.fromkeys(("answerable", "isanswerable", "hasanswer"), False)
# An offset that misses its answer by this much was counted in another way.
_SLIP = 10
_EMPTY = "questions that are empty or have an empty context, which were left out"
_LOST = "answers whose text is not in their context, which were left out"
_UNLABELLED = "questions without any answer, which were left out"


def recognises(source: Source) -> bool:
    """Questions have no other format."""
    return True


def read(source: Source) -> Iterator[Located]:
    """A pair of question and context for each question, with `doc.spans["answer"]`."""
    options, field = source.options, source.given_labels
    if source.options.text_column is not None:
        raise CtxembError(
            '--text-column is not for questions. Name the texts "question" and "context".'
        )
    context, spelled = source.nlp.make_doc(""), ""
    for record in (each for outer in source.records() for each in _questions_in(outer)):
        origin, (question, text) = record.origin, _texts(record)
        name = record.first_of("id", "qid")
        place = f"{origin}" if name is None else f"{origin}, question {name!s:.40}"
        if not (question.strip() and text.strip()):
            options.report(_EMPTY, place, "Each needs both.")
            continue
        if (answers := _answers(record, field, text, options, place)) is None:
            continue
        if text != spelled:  # The questions on one context follow one another.
            context, spelled = tokenize(source.nlp, text, origin), text
        asked = tokenize(source.nlp, question.strip(), origin)
        yield _with_answers(join_pair(asked, context), answers), origin
    if not (spelled or options.summary.faults or source.has_header):
        raise CtxembError(
            f'{source.name} has no rows below a header with "question", "context" and "answer".'
        )


def _questions_in(record: Record) -> Iterator[Record]:
    """A file has articles, an article has paragraphs, and a paragraph has questions."""
    inner = next((key for key in ("data", "paragraphs", "qas") if key in record.fields), None)
    if inner is None:
        yield record
        return
    if not is_list_of(items := record.fields[inner], Mapping):
        raise record.error(f'"{inner}" must be a list of objects.')
    shared = {"context": record.fields["context"]} if "context" in record.fields else {}
    for item in items:
        yield from _questions_in(Record(record.origin, shared | item))


def _texts(record: Record) -> tuple[str, str]:
    question, context = record.first_of("question", "first"), record.first_of("context", "second")
    has_fields = {"question", "context"} <= record.fields.keys() or None not in (question, context)
    if not has_fields or not all(isinstance(each, str | None) for each in (question, context)):
        raise record.error(
            f'a question needs the strings "question" and "context". Its fields are '
            f"{listing(record.names)}."
        )
    return question or "", context or ""


def _answers(
    record: Record, field: str | None, context: str, options: ReadOptions, place: str
) -> list[tuple[int, str]] | None:
    """The offset and text of each answer. None if the question cannot be learned from."""
    fields = {plain_name(name): value for name, value in record.fields.items()}
    if is_impossible := _is_impossible(fields, record.origin):
        return []
    names = [plain_name(field)] if field else _ANSWER_FIELDS
    given = next((fields[name] for name in names if fields.get(name) is not None), "")
    # A table's cell may spell out a list, but an answer may also look like one.
    given = given if isinstance(given, str) and given in context else decoded(given)
    listed = _listed(given, fields.get("answerstart"), record.origin)
    if not (filled := [(start, text) for start, text in listed if text.strip()]):
        # An empty list says that there is no answer, and so does an empty text at -1.
        if is_impossible is None and all(start == -1 for start, _ in listed):
            return []
        options.report(_UNLABELLED, place, "If one has no answer, set its is_impossible to true.")
        return None
    found = []
    for start, text in filled:
        if not (starts := _places(text, start, context, options)):
            options.report(_LOST, place, "So is a question that has no other answer.")
        found += [(each, text.strip()) for each in starts]
    return list(dict.fromkeys(found)) or None


def _is_impossible(fields: Mapping[str, Any], origin: Origin) -> bool | None:
    """What a record's flag says, if it has one."""
    for name, meaning in _IMPOSSIBLE.items():
        if fields.get(name) not in (None, ""):
            if (flag := FLAGS.get(str(fields[name]).strip().lower())) is None:
                raise origin.error(f"{fields[name]!r:.40} under {name}, where yes or no is needed.")
            return flag == meaning
    return None


def _places(answer: str, start: int | None, context: str, options: ReadOptions) -> list[int]:
    """Where an answer may begin. Of several places, training learns the one that suits it."""
    text = answer.strip()
    if start is None or start < 0:
        starts = _occurrences(text, context)
        options.count("answers without an offset, which got several places", len(starts) > 1)
        return starts
    start += len(answer) - len(answer.lstrip())
    if context.startswith(text, start):
        return [start]
    starts = _occurrences(text, context)
    options.count("answers that were found by their text, and not their offset", bool(starts))
    return [each for each in starts if abs(each - start) <= _SLIP] or starts


def _occurrences(text: str, context: str) -> list[int]:
    """Where the text stands in the context: as whole words, anywhere, or in another case."""
    words = rf"(?<!\w){re.escape(text)}(?!\w)"
    patterns = words, re.escape(text), f"(?i){words}"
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
        if offset not in (None, "") and whole_number(offset) is None:
            raise origin.error(f'"answer_start" must be a whole number, not {offset!r:.40}.')
        found.append((whole_number(offset), str(text)))
    return found


def _with_answers(doc: Doc, answers: list[tuple[int, str]]) -> Doc:
    """An answer that begins or ends inside a token takes the whole token."""
    offset = texts_of(doc)[1].start_char
    extents = [(offset + start, offset + start + len(text)) for start, text in answers]
    spans: Any = [doc.char_span(*each, ANSWER_LABEL, alignment_mode="expand") for each in extents]
    attrs = {EXACT_TEXTS: [text for _, text in answers]}
    doc.spans[ANSWER_KEY] = SpanGroup(doc, name=ANSWER_KEY, spans=spans, attrs=attrs)
    return doc
