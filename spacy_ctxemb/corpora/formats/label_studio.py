"""Label Studio's exports: JSON, JSON-MIN, CSV and TSV, and the files of its cloud storage.

In full JSON, a task has its `data` and a list of annotations, each with results from named
controls. The other exports have a flat record for each annotation, and are first brought into that
shape. Predictions and drafts are not labels, and are never read.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...io.tables import plain_name
from ..entries import Entry, is_span, parse_cats, parse_marks
from ..origin import Origin
from ..sources.field_names import LABEL_NAMES, TEXT_NAMES, first_named, listing
from ..sources.records import Record, decoded, is_list_of
from ..sources.source import Source

_TASK_FIELDS = {"annotations", "completions", "predictions"}
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_BOOKKEEPING |= {"agreement", "was_cancelled"}
_CLASS_KINDS = ("choices", "taxonomy", "rating")
_CANCELLED = "annotations that were skipped or cancelled"
_UNLABELLED = "tasks without an annotation, which were left out"


@dataclass(frozen=True)
class _Answer:
    """One annotation of one task.

    values: each result's control and value. targets: the names of what the controls point at.
    """

    origin: Origin
    task: Hashable
    data: Mapping[str, Any]
    values: list[tuple[str, Mapping[str, Any]]]
    targets: Sequence[str] = ()


def recognises(source: Source) -> bool:
    """Whether the records are tasks, or have the fields or the spans of a flat export."""
    if {"annotation_id", "annotator"} <= set(source.names) or any(map(_is_task, source.sample)):
        return True
    values = (decoded(value) for record in source.sample for value in record.fields.values())
    return any(_is_value(each) for value in values for each in _listed(value)[:1])


def read(source: Source) -> Iterator[Entry]:
    """An entry for each annotation. Those of one task are votes, unless one is the ground truth."""
    options, records = source.options, list(source.records())
    if any(map(_is_task, records)):
        answers = [answer for record in records for answer in _of_task(source, record)]
    else:
        answers = list(_of_flat_records(source, records))
    if not answers:
        raise source.error(
            "no task has an annotation. Predictions become annotations when "
            "someone submits them in Label Studio."
        )
    wanted = source.wanted
    classes = _choose_controls(source, answers, wants_classes=True) if wanted.has_classes else []
    spans = _choose_controls(source, answers, wants_classes=False) if wanted.has_spans else []
    controls = [*classes, *spans]
    field = _choose_text(source, answers)
    source.reading = f"texts from {field}, labels from {listing(controls)}"
    for answer in answers:
        origin, text = answer.origin, answer.data.get(field)
        if not isinstance(text, str | int | float):
            raise origin.error(f"the task has no text under {field!r}.")
        entry = Entry(origin, str(text), may_be_unlabelled=bool(classes), votes=answer.task)
        for control, value in answer.values:
            if control in classes and _fits(value, True):
                entry.cats |= parse_cats(_classes(value), origin)
            elif control in spans and _fits(value, False):
                entry.marks += parse_marks({"labels": [], **value}, origin)
            else:
                what = "relations" if control == "relation" else f"results of {control}"
                options.left_out(f"{what}")
        entry.is_complete = bool(spans) or not source.wanted.has_spans
        yield entry


def _is_task(record: Record) -> bool:
    if isinstance(record.get("task"), Mapping):
        return "result" in record.fields
    return isinstance(record.get("data"), Mapping) and bool(_TASK_FIELDS & record.fields.keys())


def _is_value(value: Any) -> bool:
    """Whether something is the value of a result: a span with a list of labels, or choices."""
    if not isinstance(value, Mapping):
        return False
    is_marked = "start" in value and isinstance(value.get("labels"), list)
    return is_marked or set(value) in ({"choices"}, {"taxonomy"})


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def _of_task(source: Source, record: Record) -> Iterator[_Answer]:
    if isinstance(task := record.get("task"), Mapping):
        given: list[Any] = [record.fields]
    else:
        task, given = record.fields, _listed(record.first_of("annotations", "completions"))
    if not isinstance(task.get("data"), Mapping) or not is_list_of(given, Mapping):
        raise record.error('a task needs its "data", and "annotations" with their results.')
    done = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
    source.options.count(_CANCELLED, len(given) - len(done))
    source.options.count(_UNLABELLED, not given)
    kept = [each for each in done if each.get("ground_truth")] or done
    source.options.count("annotations that gave way to the ground truth", len(done) - len(kept))
    data = {str(name).lower(): value for name, value in task["data"].items()}
    for annotation in kept:
        results = [each for each in _listed(annotation.get("result")) if isinstance(each, Mapping)]
        values = [
            (str(each.get("from_name") or each.get("type")), each.get("value") or {})
            for each in results
        ]
        if not all(isinstance(value, Mapping) for _, value in values):
            raise record.error('the "value" of a result must be an object.')
        targets = [str(each.get("to_name")).lower() for each in results]
        # Cloud storage has a file for each annotation, so there the task's id must join them.
        key = str(task.get("id")) if task is not record.fields else record.origin
        yield _Answer(record.origin, key, data, values, targets)


def _of_flat_records(source: Source, records: Sequence[Record]) -> Iterator[_Answer]:
    names = list(dict.fromkeys(n for r in records for n in r.fields if n not in _BOOKKEEPING))

    def holds_results(name: str) -> bool:
        return any(_is_value(v) for record in records for v in _listed(decoded(record.get(name))))

    controls = list(filter(holds_results, names))
    if source.wanted.has_classes:
        choices = _plain_choices(source, records, names, controls)
        controls += [name for name in choices if name not in controls]
    for record in records:
        fields = record.fields
        values = [
            (name, value if isinstance(value, Mapping) else {"choices": [value]})
            for name in controls
            for value in _listed(decoded(fields.get(name)))
        ]
        if str(fields.get("was_cancelled")).lower() == "true":
            source.options.count(_CANCELLED)
        elif "annotation_id" in fields and fields["annotation_id"] in (None, "") and not values:
            source.options.count(_UNLABELLED)
        else:
            data = {name: fields.get(name) for name in names if name not in controls}
            task = (source.name, str(fields["id"])) if "id" in fields else record.origin
            yield _Answer(record.origin, task, data, values)


def _plain_choices(
    source: Source, records: Sequence[Record], names: Sequence[str], controls: Sequence[str]
) -> list[str]:
    """A single choice is exported as a bare string, which looks like the task's own data."""
    if given := source.given_labels:
        return [given]
    filled = {name: [str(v) for r in records if (v := r.get(name))] for name in names}
    longest = max(names, key=lambda name: sum(map(len, filled[name])), default=None)
    taken = {*controls, first_named(names, TEXT_NAMES) or longest}
    others = [name for name in names if name not in taken]
    recurring = [name for name in others if len(set(filled[name])) < len(filled[name])]
    named = [name for name in others if plain_name(name) in LABEL_NAMES]
    rivals = [name for name in recurring if 1 < len(set(filled[name])) <= len(filled[name]) / 2]
    if named and not controls:  # The named one may have come with the imported data.
        return named + [name for name in rivals if name not in named]
    return named or recurring or ([] if controls else others)


def _fits(value: Mapping[str, Any], wants_classes: bool) -> bool:
    if wants_classes:  # A choice with offsets is about one span, and not about the text.
        return not is_span(value) and any(kind in value for kind in _CLASS_KINDS)
    return is_span(value) and "labels" in value


def _classes(value: Mapping[str, Any]) -> list[Any]:
    found = _listed(next(value[kind] for kind in _CLASS_KINDS if kind in value))
    return ["/".join(map(str, path)) if isinstance(path, list) else path for path in found]


def _choose_controls(source: Source, answers: Sequence[_Answer], wants_classes: bool) -> list[str]:
    """Spans come from all the controls that make them, but classes from one."""
    column = source.options.column
    values = [each for answer in answers for each in answer.values]
    controls = list(dict.fromkeys(name for name, value in values if _fits(value, wants_classes)))
    if source.wanted.has_classes and not wants_classes:
        return controls  # Beside intents, slots may be missing, and --column names the intents.
    if isinstance(column, int) and not any(map(_is_task, source.sample)):
        column = source.given_labels
    chosen = [c for c in controls if column is None or plain_name(c) == plain_name(str(column))]
    if not chosen:
        wanted = "Choices" if wants_classes else "Labels on a Text"
        found = listing(dict.fromkeys(name for name, _ in values))
        raise source.error(
            f"no annotation has {wanted}{f' named {column}' if column else ''}. "
            f"Its results come from {found or 'no control'}. Check --task and --column."
        )
    if wants_classes and len(chosen) > 1:
        raise source.error(
            f"each of {listing(chosen)} could be the labels. Choose one, as with "
            f"--column {chosen[0]}."
        )
    return chosen


def _choose_text(source: Source, answers: Sequence[_Answer]) -> str:
    """The field of the data that the spans quote, that the controls point at, or the only prose."""
    names = list(dict.fromkeys(n for a in answers for n, v in a.data.items() if isinstance(v, str)))
    if (column := source.options.text_column) is not None:
        if isinstance(column, int) and not any(map(_is_task, source.sample)):
            column = source.given_texts
        if found := first_named(names, [plain_name(str(column))]):
            return found
        raise source.error(f"--text-column {column} is none of {listing(names)}.")

    def quotes(name: str) -> int:
        pairs = ((a.data.get(name), v) for a in answers[:200] for _, v in a.values)
        return sum(
            isinstance(text, str)
            and isinstance(v.get("start"), int)
            and isinstance(v.get("text"), str)
            and text.startswith(v["text"], v["start"])
            for text, v in pairs
        )

    scores = {name: quotes(name) for name in names}
    quoted = [name for name in names if scores[name] == max(scores.values())]
    targets = [plain_name(target) for answer in answers for target in answer.targets]
    if found := first_named(quoted, [*targets, *TEXT_NAMES]):
        return found
    sizes = {n: sum(len(str(a.data.get(n) or "").split()) for a in answers) for n in quoted}
    prose = [name for name in quoted if 2 * sizes[name] > max(sizes.values())]
    if len(prose) != 1:
        raise source.error(
            f"which field of a task is its text ({listing(prose or names)})? "
            "Name it with --text-column."
        )
    return prose[0]
