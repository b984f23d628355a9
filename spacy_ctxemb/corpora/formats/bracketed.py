"""Records or rows whose slots are in brackets: `[city : Oslo]` as in MASSIVE, or `[Oslo](city)`."""

from collections.abc import Iterator

from spacy.language import Language

from ...errors import CtxembError
from ..entries import Entry, parse_cats
from ..inline import LINK, SLOT, parse_links, parse_slots
from ..records import LABEL_NAMES, first_named, listing
from ..source import Source
from . import records

_MARKED_NAMES = ("annotutt", "sentenceannotation", "answerannotation", "annotatedutterance")


def recognises(source: Source) -> bool:
    """Whether a field has such brackets. Under other tasks, only an intent shows they are slots."""
    if source.options.annotation == "categories" and "intent" not in source.names:
        return False
    return _marked_field(source) is not None and not records.span_fields(source)


def read(source: Source, nlp: Language) -> Iterator[Entry]:
    """An entry for each record."""
    options, field, label = source.options, _marked_field(source), None
    if options.wants_classes:
        given = source.field("--column", options.column)
        label = given or first_named(source.names, ("intent", *LABEL_NAMES))
    if field is None or (options.wants_classes and label is None):
        raise CtxembError(
            f"{source.name} has {listing(source.names) or 'no header'}. Name the field with the "
            "brackets with --text-column, and that of the intents with --column."
        )
    source.reading = f"texts and spans from {field}" + (f", labels from {label}" if label else "")
    found = list(source.records())
    has_links = any(_has_link(record.fields.get(field)) for record in found)
    for record in found:
        if not isinstance(marked := record.fields.get(field), str):
            raise record.origin.error(f'the record has no string under "{field}".')
        text, marks = (parse_links if has_links else parse_slots)(marked, record.origin, options)
        cats = parse_cats(record.fields.get(label or ""), record.origin)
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
    given = source.field("--text-column", source.options.text_column)
    names = [given] if given else source.names

    def is_marked(name: str) -> bool:
        values = [record.fields.get(name) for record in source.sample]
        found = sum(_has_link(v) or bool(isinstance(v, str) and SLOT.search(v)) for v in values)
        return 20 * found > len(values)

    if given and source.options.format:
        return given
    return first_named(names, _MARKED_NAMES) or next(filter(is_marked, names), None)
