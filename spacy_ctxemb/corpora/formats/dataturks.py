"""DataTurks' JSON lines. A span's `end` is its last character, and not the one after it."""

from collections.abc import Iterator, Mapping

from spacy.language import Language

from ..entries import Entry, Mark, parse_cats, parse_marks
from ..records import Record
from ..source import Source


def recognises(source: Source) -> bool:
    """Whether the records have "content", and an "annotation" that is no plain label."""
    annotations = (record.fields.get("annotation") for record in source.sample)
    return "content" in source.names and any(isinstance(a, list | Mapping) for a in annotations)


def read(source: Source, nlp: Language) -> Iterator[Entry]:
    """An entry for each record that was annotated."""
    source.reading = "texts from content, labels from annotation"
    for record in source.records():
        text, annotation, about = map(record.fields.get, ("content", "annotation", "metadata"))
        status = about.get("status") if isinstance(about, Mapping) else None
        if not isinstance(text, str):
            raise record.origin.error('the record has no string under "content".')
        if annotation is None or status in ("skipped", "deleted", "notDone"):
            source.options.count("records that were skipped or not annotated")
        elif source.options.wants_classes:
            if isinstance(annotation, Mapping):
                annotation = annotation.get("labels", annotation.get("label"))
            cats = parse_cats(annotation, record.origin)
            entry = Entry(record.origin, text, cats=cats, may_be_unlabelled=True)
            entry.is_complete = not source.options.wants_spans  # A project has classes or spans.
            yield entry
        else:
            yield Entry(record.origin, text, list(_marks(source, record)))


def _marks(source: Source, record: Record) -> Iterator[Mark]:
    annotation = record.fields["annotation"]
    for span in annotation if isinstance(annotation, list) else [annotation]:
        points = span.get("points") if isinstance(span, Mapping) else None
        if not isinstance(points, list) or not all(isinstance(p, Mapping) for p in points):
            raise record.origin.error('a span needs a "label" and "points". Check --task.')
        for point in points:
            marks = parse_marks({**point, "label": span.get("label") or []}, record.origin)
            unlabelled = sum(not mark.label for mark in marks)
            source.options.count(
                "spans without a label, which count as missing annotation", unlabelled
            )
            yield from (mark._replace(end=mark.end + 1) for mark in marks)
