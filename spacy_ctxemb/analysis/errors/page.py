"""An `ErrorReport` as one HTML page, with gold beside prediction."""

from html import escape
from pathlib import Path

import jinja2
from markupsafe import Markup
from spacy import displacy

from .answers import Answers
from .report import ErrorReport, Mistake
from .terminal import confusion_table, sections, summary

MOST_ROWS = 200
_CONTEXT, _LONGEST_TEXT = 100, 1000
_RIGHT, _WRONG = "#d9ecd9", "#ffd3c9"
# displaCy escapes the text but not the label, so it only ever sees numbers for labels.
_MARK = '<mark style="background: {bg}">{text} <b>\0{label}\0</b></mark>'


def render_page(report: ErrorReport) -> str:
    runs = [report.run, *([report.comparison.other] if report.comparison else [])]

    def cells(mistake: Mistake) -> list[Markup]:
        gold, found = report.gold[mistake.doc], [run.answers[mistake.doc] for run in runs]
        rivals = [found[0], *[gold] * len(found)]
        return [_cell(report, mistake, *pair) for pair in zip([gold, *found], rivals, strict=True)]

    template = Path(__file__).with_name("errors.html.jinja").read_text(encoding="utf-8")
    return (
        jinja2.Environment(autoescape=True, trim_blocks=True)
        .from_string(template)
        .render(
            summary=summary(report),
            confusion=confusion_table(report),
            names=["Gold", *(run.name for run in runs)],
            sections=[
                (title, len(mistakes), [(cells(m), m.confidence) for m in mistakes[:MOST_ROWS]])
                for title, mistakes in sections(report).items()
            ],
        )
    )


def _cell(report: ErrorReport, mistake: Mistake, answers: Answers, rival: Answers) -> Markup:
    """The text around a mistake. An answer that `rival` shares is green, and any other red."""
    text, involved = report.texts[mistake.doc], [a for a in (mistake.gold, mistake.found) if a]
    start, end = min(a.start for a in involved), max(a.end for a in involved)
    first, last = max(0, start - _CONTEXT), min(end + _CONTEXT, start + _LONGEST_TEXT)
    marks: dict[tuple[int, int], list[str]] = {}
    is_wrong = set()
    for answer in sorted(answers):
        is_near = first <= answer.start < last and (report.task != "pos" or answer.start == start)
        if is_near:
            marks.setdefault(
                place := (answer.start - first, min(answer.end, last) - first), []
            ).append(answer.label)
            is_wrong.update([place] * (answer not in rival))
    entities = [{"start": a, "end": b, "label": str(n)} for n, (a, b) in enumerate(marks)]
    colours = {str(n): _WRONG if place in is_wrong else _RIGHT for n, place in enumerate(marks)}
    shown = {"text": text[first:last].replace("\0", " "), "ents": entities}
    options = {"template": _MARK, "colors": colours}
    parts = displacy.render(shown, "ent", manual=True, options=options, jupyter=False).split("\0")
    parts[1::2] = [escape(", ".join(labels)) for labels in marks.values()]
    return Markup("".join(parts))
