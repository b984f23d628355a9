"""Scores and error reports as plain text, for a terminal."""

from collections import Counter

from wasabi.tables import table

from ...io.terminal import printable
from ...tasks import get_task
from ...tasks.mistakes import KINDS, Mistake
from .intervals import Interval
from .report import NOTHING, ErrorReport
from .scores import Scores, Share, UnseenScore

_CONTEXT, _LONGEST_ANSWER = 40, 100
_MOST_CONFUSED_LABELS, _MOST_SCORED_LABELS = 12, 60
Table = tuple[list[str], list[list[str]]]


def render_scores(scores: Scores) -> str:
    """The overall scores with their intervals, the majority baseline, and a table by label."""
    halves = [scores.intents, scores] if scores.intents else [scores]
    by_label = [_layout(label_table(half)) for half in halves if half.labels]
    return _printable([*_score_lines(scores), *by_label])


def render_text(report: ErrorReport, top: int = 5) -> str:
    """The whole report, with the first `top` mistakes of each kind."""
    parts = [*summary(report), *map(_layout, tables(report))]
    for half in report.halves:
        for title, mistakes in sections(half).items():
            parts += ["", f"{title}: {len(mistakes):,}"]
            parts += [f"  {_line(half, mistake)}" for mistake in mistakes[:top]]
    return _printable(parts)


def tables(report: ErrorReport) -> list[Table]:
    """The tables of a report. Answers and clusters have no labels to make any of."""
    labelled = [half for half in report.halves if half.details.labels]
    return [t for half in labelled for t in (label_table(half.details), confusion_table(half))]


def _layout(content: Table) -> str:
    return str(table(content[1], header=content[0], divider=True)).rstrip()


def _printable(lines: list[str]) -> str:
    """The data may hold a terminal's control codes, which must not reach it."""
    return printable("\n".join(lines), keep="\n")


def _metric(scores: Scores) -> str:
    return "Accuracy" if scores.is_accuracy else "F1"


def _within(interval: Interval | None) -> str:
    return f", 95% interval {100 * interval[0]:.2f} to {100 * interval[1]:.2f}" if interval else ""


def _unseen_line(scores: Scores, unseen: UnseenScore) -> str:
    things = get_task(scores.task).memorable
    if not unseen.gold:
        return f"There is no score on unseen {things}, since training had all of these {things}."
    parts = f" (precision {100 * unseen.precision:.2f}, recall {100 * unseen.recall:.2f})"
    return (
        f"On unseen {things}, {unseen.gold:,} of {scores.answers:,}: {_metric(scores)} "
        f"{100 * unseen.f1:.2f}{'' if scores.is_accuracy else parts}{_within(unseen.interval)}"
    )


def _share(share: Share) -> str:
    texts = "text" if share.texts == 1 else "texts"
    return f"{100 * share.value:.2f} on {share.texts:,} {texts}{_within(share.interval)}"


def _score_lines(scores: Scores) -> list[str]:
    if scores.intents is None:
        return _lines_of_one_task(scores)
    classes, spans = (f"{word}s" for word in get_task(scores.task).halves)
    lines = _titled(classes, scores.intents)
    if not scores.texts:
        lines.append(f"There is no score for {spans.lower()}, since no text is annotated for them.")
        return lines
    lines += _titled(spans, scores)
    if scores.wholly_right and scores.wholly_right.texts:
        lines.insert(0, f"Wholly right {_share(scores.wholly_right)}")
    return lines


def _titled(title: str, scores: Scores) -> list[str]:
    first, *others = _lines_of_one_task(scores)
    return [f"{title}: {first}", *(f"  {line}" for line in others)]


def _lines_of_one_task(scores: Scores) -> list[str]:
    parts = f" (precision {100 * scores.precision:.2f}, recall {100 * scores.recall:.2f})"
    lines = [
        f"{_metric(scores)} {100 * scores.f1:.2f}{'' if scores.is_accuracy else parts} on "
        f"{scores.texts:,} {'text' if scores.texts == 1 else 'texts'}{_within(scores.interval)}",
        ", ".join(f"{name} {100 * value:.2f}" for name, value in scores.measures.items())
        or f"Macro-F1 {100 * scores.macro_f1:.2f}{_within(scores.macro_interval)}",
    ]
    if scores.unseen:
        lines.insert(1, _unseen_line(scores, scores.unseen))
    if baseline := scores.baseline:
        lines.append(
            f"Majority baseline, always {baseline.label}: {_metric(scores)} "
            f"{100 * baseline.f1:.2f}, macro-F1 {100 * baseline.macro_f1:.2f}"
        )
    if scores.answered and scores.answered_share is not None:
        lines.append(f"Answers {100 * scores.answered_share:.2f}% of the texts")
        if scores.answered.texts:
            lines[-1] += f", with accuracy {_share(scores.answered)}"
    if scores.calibration_error is not None:
        lines.append(f"Expected calibration error {100 * scores.calibration_error:.2f}")
    return lines


def label_table(scores: Scores) -> Table:
    """The header and rows of the scores by label. Of very many labels, the commonest are shown."""
    rows = [
        [label, *(f"{100 * v:.2f}" for v in (s.precision, s.recall, s.f1)), f"{s.gold:,}"]
        for label, s in list(scores.labels.items())[:_MOST_SCORED_LABELS]
    ]
    if (hidden := len(scores.labels) - len(rows)) > 0:
        rows.append([f"({hidden:,} rarer labels)", "", "", "", ""])
    return ["Label", "Precision", "Recall", "F1", "Gold"], rows


def summary(report: ErrorReport) -> list[str]:
    """The lines that open a report, in a terminal and on the page."""
    lines = _score_lines(report.details)
    lines[0] = f"{report.run.name}: {lines[0]}, {report.run.words_per_second:,.0f} words/s"
    for kind, (found, total) in report.recall.items():
        lines.append(
            f"Recall on {kind}: {100 * found / max(total, 1):.2f} ({found:,} of {total:,})"
        )
    for half in report.halves:
        if compared := half.comparison:
            name = _metric(half.details)
            if report.intents:
                classes, spans = get_task(report.task).halves
                name = f"{spans} F1" if half is report else f"{classes} accuracy"
            low, high = (100 * edge for edge in compared.interval)
            verdict = "within chance" if low <= 0 <= high else "more than chance"
            lines += [
                f"{compared.other.name}: {name} {100 * compared.other_f1:.2f}, "
                f"{compared.other.words_per_second:,.0f} words/s",
                f"Difference {100 * compared.difference:+.2f}, 95% interval {low:+.2f} to "
                f"{high:+.2f}: {verdict}",
            ]
    return lines


def sections(report: ErrorReport) -> dict[str, list[Mistake]]:
    """The lists of mistakes that a report shows, by their titles."""
    task = get_task(report.task)
    titles = "Missed", "Spurious", "Boundary errors", task.mislabelled
    found = {
        t: [m for m in report.mistakes if m.kind == k] for t, k in zip(titles, KINDS, strict=True)
    }
    if not task.lists_every_kind:
        found = {title: mistakes for title, mistakes in found.items() if mistakes}
    found["Confident disagreements, where the gold label may be wrong"] = report.suspects
    if compared := report.comparison:
        found[f"Changed: only {compared.other.name} is wrong"] = compared.better
        found[f"Changed: only {report.run.name} is wrong"] = compared.worse
    if report.intents:
        return {f"{task.halves[1]}s. {title}": mistakes for title, mistakes in found.items()}
    return found


def confusion_table(report: ErrorReport) -> Table:
    """The header and rows of a square table, or with many labels of the commonest confusions."""
    labels = sorted(
        {label for pair in report.confusion for label in pair}, key=lambda x: (x == NOTHING, x)
    )
    if len(labels) <= _MOST_CONFUSED_LABELS:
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
    if mistake.found and mistake.found[:2] != shown[:2]:
        found = f"[{text[mistake.found.start : mistake.found.end]}] {found}"
    confidence = "" if mistake.confidence is None else f" ({mistake.confidence:.2f})"
    before, after = text[: shown.start][-_CONTEXT:], text[shown.end :][:_CONTEXT]
    gold = mistake.gold.label if mistake.gold else NOTHING
    if report.first_texts:
        first = report.first_texts[mistake.doc]
        before = text[len(first) : shown.start].lstrip()[-_CONTEXT:]
        before = f"{' '.join(first.split()):.{_LONGEST_ANSWER}} | {before}"
    return f"{before}[{inner}]{after}   {gold} -> {found}{confidence}"
