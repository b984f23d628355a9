"""Labelled pairs of texts, in a table or in records, as SNLI, MNLI, SICK and GLUE name them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...errors import CtxembError
from ...io.tables import plain_name
from ..entries import Entry, whole_number
from ..sources.field_names import LABEL_NAMES, PAIR_NAMES, listing
from ..sources.source import Source
from ..tables.text_columns import TextColumns, header_test

_LABEL_NAMES = (
    ("goldlabel", "entailmentjudgment", "entailmentlabel"),
    ("label", "labels"),
    LABEL_NAMES,
    ("isduplicate", "quality"),
)


def recognises(source: Source) -> bool:
    """Pairs have no other format."""
    return True


def read(source: Source) -> Iterator[Entry]:
    """An entry for each row that has a label and two texts."""
    options, has_given_names = source.options, header_test(source)

    def is_header(fields: Sequence[str]) -> bool:
        has_pair = any(map(set(map(plain_name, fields)).issuperset, PAIR_NAMES))
        return has_pair or has_given_names(fields)

    table = TextColumns(source, is_header)
    texts = _text_columns(table)
    labels = table.named_labels(_LABEL_NAMES) or table.other_labels(texts)
    table.describe(texts, labels)
    first, second = (table.columns[index] for index in texts)
    labelled = range(len(first)) if len(labels) > 1 else _labelled_rows(table, labels[0])
    options.left_out("pairs without a label", len(first) - len(labelled))
    kept = [row for row in labelled if first[row].strip() and second[row].strip()]
    options.left_out("pairs with an empty text", len(labelled) - len(kept))
    if not kept:
        raise source.error(f"no row has two texts and a label ({source.reading}).")
    for row, cats in table.classes(labels, kept):
        yield Entry(table.origins[row], first[row], cats=cats, second_text=second[row])


def _text_columns(table: TextColumns) -> list[int]:
    if given := table.given_texts:
        if len(set(given)) != 2 or len(given) != 2:
            raise CtxembError("For pairs, --text-column names two columns, as in a,b.")
        return given
    usual = [names for names in PAIR_NAMES if set(names) <= set(table.plain)]
    if len(usual) != 1:
        raise table.origin.error(
            "which two columns are the texts? Usual names are sentence1 and sentence2, and here "
            f"are {listing(table.header or table.rows[0].fields)}. Name or number the two, as with "
            "--text-column a,b."
        )
    return list(map(table.plain.index, usual[0]))


def _labelled_rows(table: TextColumns, label: int) -> Sequence[int]:
    """SNLI marks a pair on which its annotators did not agree with a dash, and the Hub with -1."""
    cells = [cell.strip() for cell in table.columns[label]]
    rows = [row for row, cell in enumerate(cells) if cell not in ("", "-")]
    numbers = Counter(whole_number(cells[row]) for row in rows)
    others = numbers.keys() - {-1}
    # Only classes that count from 0 leave -1 free for another meaning.
    if -1 not in numbers or others != set(range(len(others))):
        return rows
    is_hubs = len(others) == 3 and ("premise" in table.plain or 10 * numbers[-1] < len(rows))
    if others and not is_hubs:
        table.options.doubt(
            table.source.name,
            "the label -1 could be a class, or mean that a pair has none. If it is no class, "
            "empty those cells.",
        )
        return rows
    return [row for row in rows if whole_number(cells[row]) != -1]
