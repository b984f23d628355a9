"""HTML pages that show gold answers beside predicted ones.

Jinja escapes every text and label, and a page holds no script and loads nothing.
"""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ...tasks import get_task
from ...tasks.answers import Answers, AnyAnswer, Argument, Record
from ...tasks.mistakes import Mistake
from .predicting import Run
from .report import ErrorReport
from .terminal import sections, summary, tables

MOST_ROWS = 200
_CONTEXT, _LONGEST_TEXT = 100, 1000


class _Segment(NamedTuple):
    """A run of text inside the same answers. `labels` are those of the answers that end with it."""

    text: str
    style: str
    labels: str


# The cells of a row, and its note.
_Row = tuple[list[list[_Segment]], str]


def render_records(
    records: Sequence[Record],
    task: str,
    *,
    title: str,
    summary: Sequence[str] = (),
    columns: tuple[str, str, str] = ("Gold", "Predicted", "Note"),
) -> str:
    """A page with one row for each record, in the given order: gold, prediction and note.

    `summary` holds the lines above the table. Of a long text, the part from its first
    disagreement on is shown.
    """
    only_differences = get_task(task).is_dense
    rows = []
    for record in records:
        differences = record.gold.keys() ^ record.found.keys()
        first = min((answer.start for answer in differences), default=0)
        first = 0 if len(record.text) <= _LONGEST_TEXT else max(0, first - _CONTEXT)
        window = range(first, first + _LONGEST_TEXT)
        cells = [
            _cell(record.text, window, differences & own.keys() if only_differences else own, rival)
            for own, rival in ((record.gold, record.found), (record.found, record.gold))
        ]
        rows.append((cells, record.note))
    return _render(
        title=title, summary=summary, tables=[], columns=columns, sections=[("", len(rows), rows)]
    )


def render_page(report: ErrorReport) -> str:
    """The page of `ctxemb errors`: the scores, then up to `MOST_ROWS` mistakes of each kind."""
    return _render(
        title=f"Errors of {report.run.name}",
        summary=summary(report),
        tables=tables(report),
        columns=["Gold", *(run.name for run in _runs(report)), "Confidence"],
        sections=[section for half in report.halves for section in _sections(half)],
    )


def _runs(report: ErrorReport) -> list[Run]:
    return [report.run, report.comparison.other] if report.comparison else [report.run]


def _sections(report: ErrorReport) -> list[tuple[str, int, list[_Row]]]:
    """Each kind of mistake with its title, its count and its first rows."""
    sides = [[record.gold for record in report.run.records]]
    sides += [[record.found for record in run.records] for run in _runs(report)]
    only_involved = get_task(report.task).is_dense

    @cache
    def in_order(side: int, doc: int) -> list[AnyAnswer]:
        return sorted(sides[side][doc])

    def row(mistake: Mistake) -> _Row:
        involved = [answer for answer in (mistake.gold, mistake.found) if answer]
        start, end = min(a.start for a in involved), max(a.end for a in involved)
        window = range(max(0, start - _CONTEXT), min(end + _CONTEXT, start + _LONGEST_TEXT))
        if report.first_texts:
            after_first = len(report.first_texts[mistake.doc])
            window = range(max(window.start, after_first), window.stop)
        starts = range(start, end) if only_involved else window
        cells = []
        for side in range(len(sides)):
            near = _starting_in(in_order(side, mistake.doc), starts)
            near = [answer for answer in near if answer[3:] == involved[0][3:]]  # Same predicate.
            rival = sides[0 if side else 1][mistake.doc]
            cells.append(_cell(report.texts[mistake.doc], window, near, rival))
        if report.first_texts:
            first = _Segment(f"{report.first_texts[mistake.doc]:.{_LONGEST_TEXT}}\n", "first", "")
            cells = [[first, *cell] for cell in cells]
        return cells, "" if mistake.confidence is None else f"{mistake.confidence:.2f}"

    return [
        (title, len(mistakes), list(map(row, mistakes[:MOST_ROWS])))
        for title, mistakes in sections(report).items()
    ]


def _starting_in(answers: list[AnyAnswer], places: range) -> list[AnyAnswer]:
    """Of sorted answers, those that start within `places`."""
    first, last = (
        bisect_left(answers, edge, key=lambda answer: answer.start)
        for edge in (places.start, places.stop)
    )
    return answers[first:last]


def _cell(
    text: str, window: range, answers: Collection[AnyAnswer], rival: Answers
) -> list[_Segment]:
    """The text in `window`, marked as right under answers that `rival` shares, and else wrong."""
    first, last = window.start, min(window.stop, len(text))
    shown = sorted(answer for answer in answers if answer.start < last and answer.end > first)
    ends = {answer: min(answer.end, last) for answer in shown}
    edges = {first, last, *ends.values(), *(max(answer.start, first) for answer in shown)}
    segments = []
    for start, end in pairwise(sorted(edges)):
        over = [answer for answer in shown if answer.start <= start < answer.end]
        style = "" if not over else "right" if all(a in rival for a in over) else "wrong"
        labels = ", ".join(_caption(text, answer) for answer in over if ends[answer] == end)
        segments.append(_Segment(text[start:end].replace("\0", " "), style, labels))
    return segments


def _caption(text: str, answer: AnyAnswer) -> str:
    if isinstance(answer, Argument):
        predicate = text[answer.predicate : answer.predicate + _CONTEXT].split()[:1]
        return " of ".join([answer.label, *predicate])
    return answer.label


def _render(**values: Any) -> str:
    template = Path(__file__).with_name("errors.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    return environment.from_string(template).render(values)
