"""An `ErrorReport` for the terminal."""

from collections import Counter

from wasabi import table

from .report import KINDS, NOTHING, ErrorReport, Mistake

_CONTEXT, _LONGEST_ANSWER = 40, 100
_MOST_LABELS = 12


def render_text(report: ErrorReport, top: int = 5) -> str:
    header, rows = confusion_table(report)
    parts = [*summary(report), str(table(rows, header=header, divider=True)).rstrip()]
    for title, mistakes in sections(report).items():
        parts += [
            "",
            f"{title}: {len(mistakes):,}",
            *(f"  {_line(report, m)}" for m in mistakes[:top]),
        ]
    # The data may hold a terminal's control codes.
    return "".join(c if c.isprintable() or c == "\n" else " " for c in "\n".join(parts))


def summary(report: ErrorReport) -> list[str]:
    precision, recall, f1 = (100 * score for score in report.scores)
    name = "Accuracy" if precision == recall and report.task in ("pos", "textcat") else "F1"
    lines = [
        f"{report.run.name}: {name} {f1:.2f} (precision {precision:.2f}, recall {recall:.2f}) on "
        f"{len(report.texts):,} texts, {report.run.words_per_second:,.0f} words/s"
    ]
    for kind, (found, total) in report.recall.items():
        lines.append(
            f"Recall on {kind}: {100 * found / max(total, 1):.2f} ({found:,} of {total:,})"
        )
    if compared := report.comparison:
        low, high = (100 * edge for edge in compared.interval)
        verdict = "within chance" if low <= 0 <= high else "more than chance"
        lines += [
            f"{compared.other.name}: {name} {100 * compared.other_f1:.2f}, "
            f"{compared.other.words_per_second:,.0f} words/s",
            f"Difference {100 * compared.difference:+.2f}, 95% interval {low:+.2f} to {high:+.2f}: "
            f"{verdict}",
        ]
    return lines


def sections(report: ErrorReport) -> dict[str, list[Mistake]]:
    titles = "Missed", "Spurious", "Boundary errors", "Label errors"
    found = {
        t: [m for m in report.mistakes if m.kind == k] for t, k in zip(titles, KINDS, strict=True)
    }
    if report.task in ("pos", "textcat"):
        found = {title: mistakes for title, mistakes in found.items() if mistakes}
    found["Confident disagreements, where the gold label may be wrong"] = report.suspects
    if compared := report.comparison:
        found[f"Changed: only {compared.other.name} is wrong"] = compared.better
        found[f"Changed: only {report.run.name} is wrong"] = compared.worse
    return found


def confusion_table(report: ErrorReport) -> tuple[list[str], list[list[str]]]:
    """A square table. With many labels, a list of the commonest confusions."""
    labels = sorted(
        {label for pair in report.confusion for label in pair}, key=lambda x: (x == NOTHING, x)
    )
    if len(labels) <= _MOST_LABELS:
        rows = [
            [gold, *(str(report.confusion[gold, found]) for found in labels)] for gold in labels
        ]
        return ["Confusion: gold \\ predicted", *labels], rows
    confused = Counter({pair: n for pair, n in report.confusion.items() if pair[0] != pair[1]})
    return ["Confusion: gold", "predicted", "count"], [
        [*pair, str(n)] for pair, n in confused.most_common(15)
    ]


def _line(report: ErrorReport, mistake: Mistake) -> str:
    text, shown = report.texts[mistake.doc].replace("\n", " "), mistake.gold or mistake.found
    assert shown is not None
    inner = text[shown.start : shown.end]
    inner = inner if len(inner) <= _LONGEST_ANSWER else f"{inner[:_LONGEST_ANSWER]}..."
    found = mistake.found.label if mistake.found else NOTHING
    if mistake.found and mistake.kind == "boundary":
        found = f"[{text[mistake.found.start : mistake.found.end]}] {found}"
    confidence = "" if mistake.confidence is None else f" ({mistake.confidence:.2f})"
    before, after = text[: shown.start][-_CONTEXT:], text[shown.end :][:_CONTEXT]
    gold = mistake.gold.label if mistake.gold else NOTHING
    return f"{before}[{inner}]{after}   {gold} -> {found}{confidence}"
