"""What `ctxemb review` found, as a JSONL file, as a page and as a summary for the terminal."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ...analysis.errors import render_records
from ...corpora.origin import Origin
from ...io.terminal import printable
from ...tasks import get_task
from ...tasks.answers import AnyAnswer, Record, text_key
from .labelling_tools import json_lines

_PAGE_ROWS = 500
_LINE_WIDTH = 100


@dataclass(frozen=True)
class Finding:
    """One record of the data.

    record: its text, its gold answers, and as `found` those that the model suggests.
    position: its place in the data, counted from 0.
    suspicion: from 0 to 1. The higher it is, the likelier the record holds a wrong label.
    conflicts: where the same text is labelled otherwise, with one place for each other labelling.
    """

    record: Record
    origin: Origin
    position: int
    suspicion: float
    conflicts: list[Origin]


@dataclass(frozen=True)
class Review:
    """Every record of the data, the most suspect first. `reading` says how the data was read."""

    task: str
    findings: list[Finding]
    reading: str

    @property
    def conflicts(self) -> list[Finding]:
        """For each text that is labelled in several ways, its most suspect record."""
        by_text: dict[str, Finding] = {}
        for finding in self.findings:
            if finding.conflicts:
                by_text.setdefault(text_key(finding.record.text), finding)
        return list(by_text.values())


def render_lines(review: Review) -> str:
    """A JSON record for each finding. Of a sentence's tags, only the disputed ones are listed."""
    task = get_task(review.task)

    def listed(text: str, own: Iterable[AnyAnswer], rival: Iterable[AnyAnswer]) -> list[Any]:
        if task.has_classes:
            return sorted(answer.label for answer in own)
        return [
            {"start": a.start, "end": a.end, "text": text[a.start : a.end], "label": a.label}
            for a in sorted(set(own) - set(rival) if task.is_dense else own)
        ]

    def line(finding: Finding) -> dict[str, Any]:
        text, gold, found = finding.record.text, finding.record.gold, finding.record.found
        return {
            "text": text,
            "suspicion": round(finding.suspicion, 6),
            "gold": listed(text, gold, found),
            "suggested": listed(text, found, gold),
            "file": finding.origin.path,
            "line": finding.origin.line,
            "conflicts": [{"file": at.path, "line": at.line} for at in finding.conflicts],
        }

    return json_lines(map(line, review.findings))


def render_page(review: Review) -> str:
    """The most suspect records, then further conflicts, each with gold beside the suggestion."""
    rest = [finding for finding in review.findings[_PAGE_ROWS:] if finding.conflicts]
    shown = [*review.findings[:_PAGE_ROWS], *rest[:_PAGE_ROWS]]
    return render_records(
        [replace(f.record, note=f"{f.suspicion:.2f} {_place(f)}") for f in shown],
        review.task,
        title="Labels to check",
        summary=[
            f"{len(shown):,} of {len(review.findings):,} records, the most suspect first.",
            f"Texts that are labelled in more than one way: {len(review.conflicts):,}.",
        ],
        columns=("Gold", "Suggested", "Suspicion"),
    )


def render_summary(review: Review, top: int = 5) -> str:
    """The first findings and conflicts, for a terminal."""
    lines = [printable(review.reading, keep="\n"), "", "The most suspect records:"]
    for finding in review.findings[:top]:
        lines += _described(finding, review.task)
    if conflicts := review.conflicts:
        lines += ["", f"Texts that are labelled in more than one way: {len(conflicts):,}"]
        for finding in conflicts[:top]:
            lines += _described(finding, review.task)
    return "\n".join(lines)


def _described(finding: Finding, task: str) -> list[str]:
    record, is_class = finding.record, get_task(task).has_classes

    def named(answers: Iterable[AnyAnswer]) -> str:
        parts = [
            a.label if is_class else f"{record.text[a.start : a.end]} ({a.label})"
            for a in sorted(answers)
        ]
        return ", ".join(parts) or "nothing"

    gold, found = record.gold.keys(), record.found.keys()
    change = f"gold {named(gold - found)}; suggested {named(found - gold)}"
    details = [record.text, "the model agrees" if gold == found else change]
    lines = [f"  {finding.suspicion:.2f}  {_place(finding)}"]
    lines += [f"        {_shortened(detail)}" for detail in details]
    return [printable(line) for line in lines]


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return f"{line[:_LINE_WIDTH]}..." if len(line) > _LINE_WIDTH else line


def _place(finding: Finding) -> str:
    others = "; ".join(map(str, finding.conflicts))
    return f"{finding.origin} (labelled otherwise in {others})" if others else str(finding.origin)
