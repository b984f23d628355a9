"""DataTurks' JSON lines. A span's `end` is its last character, and not the one after it."""

from collections.abc import Iterator, Mapping

from ..entries import Entry, Mark, parse_cats, parse_marks
from ..sources.records import Record, is_list_of
from ..sources.source import Source

_UNLABELLED = "spans without a label, which count as missing annotation"


def recognises(source: Source) -> bool:
    """Whether the records have "content", and an "annotation" that is no plain label."""
    annotations = source.sampled("annotation")
    return "content" in source.names and any(isinstance(a, list | Mapping) for a in annotations)


def read(source: Source) -> Iterator[Entry]:
    """An entry for each record that was annotated."""
    source.reading = "texts from content, labels from annotation"
    for record in source.records():
        text = record.string("content")
        annotation, about = record.get("annotation"), record.get("metadata")
        status = about.get("status") if isinstance(about, Mapping) else None
        if annotation is None or status in ("skipped", "deleted", "notDone"):
            source.options.count("records that were skipped or not annotated")
        elif source.wanted.has_classes:
            if isinstance(annotation, Mapping):
                annotation = annotation.get("labels", annotation.get("label"))
            cats = parse_cats(annotation, record.origin)
            entry = Entry(record.origin, text, cats=cats, may_be_unlabelled=True)
            entry.is_complete = not source.wanted.has_spans  # A project has classes or spans.
            yield entry
        else:
            yield Entry(record.origin, text, list(_marks(source, record)))


def _marks(source: Source, record: Record) -> Iterator[Mark]:
    annotation = record.fields["annotation"]
    for span in annotation if isinstance(annotation, list) else [annotation]:
        points = span.get("points") if isinstance(span, Mapping) else None
        if not is_list_of(points, Mapping):
            raise record.error('a span needs a "label" and "points". Check --task.')
        for point in points:
            marks = parse_marks({**point, "label": span.get("label") or []}, record.origin)
            source.options.count(_UNLABELLED, sum(not mark.label for mark in marks))
            yield from (mark._replace(end=mark.end + 1) for mark in marks)
