"""doccano's JSON and JSONL. They are plain records, but for the offsets.

doccano's editor counts UTF-16 units, and it hands imported offsets back as they came. So the file
decides how they are read. Where it does not, naming this format chooses UTF-16.
"""

from collections.abc import Iterator

from ..entries import Entry
from ..sources.source import Source
from . import records


def recognises(source: Source) -> bool:
    """Whether the records have a field that only doccano adds."""
    has_own_field = any({"Comments", "annotation_approver"} & set(r.names) for r in source.sample)
    return has_own_field and source.container == "records" and records.recognises(source)


def read(source: Source) -> Iterator[Entry]:
    """An entry for each record. In a folder, each file holds one user's answers."""
    for record, entry in records.read_entries(source, source.records()):
        if source.is_one_of_many and "id" in record.fields:
            entry.votes = ("doccano", str(record.fields["id"]))
        # Each user's file lists all the texts, also those that the user never saw.
        entry.may_be_unlabelled = True
        yield entry
