"""Prodigy's `db-out`: records with an answer, of which several may be about one text."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..entries import Entry
from ..sources.records import Record
from ..sources.source import Source
from . import records

_ANSWERS = ("accept", "reject", "ignore")
_OWN_FIELDS = {"_input_hash", "_task_hash", "_view_id"}


def recognises(source: Source) -> bool:
    """Whether the records have Prodigy's answers or hashes."""
    answers = {str(answer).strip().lower() for answer in source.sampled("answer")}
    has_answers = not answers.isdisjoint(_ANSWERS) and source.container == "records"
    return source.has_header and (has_answers or not _OWN_FIELDS.isdisjoint(source.names))


def read(source: Source) -> Iterator[Entry]:
    """An entry for each record that was accepted, and for each no to a class."""
    if not source.wanted.has_spans:
        yield from _classes(source)
        return
    accepted = (record for record in source.records() if _is_kept(source, record))
    for record, entry in records.read_entries(source, accepted):
        entry.may_be_unlabelled = source.wanted.has_classes
        # A yes to one highlighted span says nothing about the other tokens.
        view = record.get("_view_id")
        # Prodigy leaves out an empty list of spans, but shows tokens only to have them marked.
        entry.is_complete = view != "ner" and (entry.is_complete or "tokens" in record.fields)
        if record.get("_input_hash") is not None:
            entry.passes = str(record.fields["_input_hash"])
        yield entry


def _answer(record: Record) -> str:
    if (answer := str(record.get("answer") or "accept").strip().lower()) not in _ANSWERS:
        raise record.error(f"an answer is accept, reject or ignore, not {answer!r:.40}.")
    return answer


def _is_kept(source: Source, record: Record, may_be_no: bool = False) -> bool:
    is_kept = _answer(record) == "accept" or (may_be_no and _answer(record) == "reject")
    source.options.count("records that were rejected or ignored", not is_kept)
    return is_kept


def _classes(source: Source) -> Iterator[Entry]:
    """Prodigy asks either for a choice among "options", or for a yes or no to one "label"."""
    everything = list(source.records())
    is_binary = any(_answer(r) == "reject" and "options" not in r.fields for r in everything)
    has_several = any(isinstance(a := r.get("accept"), list) and len(a) > 1 for r in everything)

    def is_question(record: Record) -> bool:
        return is_binary and isinstance(record.get("label"), str)

    kept = [r for r in everything if _is_kept(source, r, may_be_no=is_question(r))]
    for record, entry in records.read_entries(source, kept):
        if _answer(record) == "reject":
            entry.cats = dict.fromkeys(entry.cats, 0.0)
        config = record.get("config")
        style = config.get("choice_style") if isinstance(config, Mapping) else None
        is_single = style == "single" or (style is None and not has_several)
        if is_single and not source.options.multilabel and record.get("options"):
            entry.votes = str(record.fields["options"])
        passes = "prodigy" if "answer" in record.fields else None
        yield replace(entry, is_complete=not is_question(record), passes=passes)
