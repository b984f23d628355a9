"""Records or rows whose slots are in brackets: `[city : Oslo]` as in MASSIVE, or `[Oslo](city)`."""

from collections.abc import Iterator

from ...errors import CtxembError
from ..entries import Entry, parse_cats
from ..sources.field_names import LABEL_NAMES, first_named, listing
from ..sources.source import Source
from ..spans.inline_markup import LINK, SLOT, parse_links, parse_slots
from . import records

_MARKED_NAMES = ("annotutt", "sentenceannotation", "answerannotation", "annotatedutterance")


def recognises(source: Source) -> bool:
    """Whether a field has such brackets. Under other tasks, only an intent shows they are slots."""
    if not source.wanted.has_spans and "intent" not in source.names:
        return False
    return _marked_field(source) is not None and not records.span_fields(source)


def read(source: Source) -> Iterator[Entry]:
    """An entry for each record."""
    options, field, label = source.options, _marked_field(source), None
    if options.wanted.has_classes:
        label = source.given_labels or source.named(("intent", *LABEL_NAMES))
    if field is None or (options.wanted.has_classes and label is None):
        raise CtxembError(
            f"{source.name} has {listing(source.names) or 'no header'}. Name the field with the "
            "brackets with --text-column, and that of the intents with --column."
        )
    source.reading = f"texts and spans from {field}" + (f", labels from {label}" if label else "")
    found = list(source.records())
    parse = parse_links if any(_has_link(record.get(field)) for record in found) else parse_slots
    for record in found:
        text, marks = parse(record.string(field), record.origin, options)
        cats = parse_cats(record.get(label), record.origin)
        yield Entry(record.origin, text, marks, cats, counts_utf16=False)


def _has_link(value: object) -> bool:
    """Whether a text has a span in Rasa's way, and not just Markdown's link to a page."""
    links = LINK.finditer(value) if isinstance(value, str) else ()
    return any(
        link[3] or (link[2].replace("-", "_").isidentifier() and ":" not in link[0])
        for link in links
    )


def _marked_field(source: Source) -> str | None:
    if not source.sample:
        return None
    given = source.given_texts
    names = [given] if given else source.names

    def is_marked(name: str) -> bool:
        values = source.sampled(name)
        found = sum(_has_link(v) or bool(isinstance(v, str) and SLOT.search(v)) for v in values)
        return 20 * found > len(values)

    if given and source.options.format:
        return given
    return first_named(names, _MARKED_NAMES) or next(filter(is_marked, names), None)
