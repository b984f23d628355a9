"""Labelled pairs of texts, in a table or in records, as SNLI, MNLI, SICK and GLUE name them."""

from collections.abc import Iterator, Sequence

from spacy.language import Language

from ...errors import CtxembError
from ...io.tables import MOST_TITLE_ROWS, Row, plain_name
from ..categories import cats_of_cells
from ..entries import Entry
from ..options import Column
from ..records import LABEL_NAMES, PAIR_NAMES, find_column, listing, name_column
from ..source import Source

_LABEL_NAMES: tuple[str, ...] = ("goldlabel", "entailmentjudgment", "entailmentlabel", *LABEL_NAMES)
_LABEL_NAMES += ("isduplicate", "quality")
_IDS = ("id", "idx", "index", "pairid")
# SNLI marks a pair on which its annotators did not agree with a dash, and Hugging Face with -1.
_NO_LABEL = ("-", "")
_ZEROS, _NO_NUMBER = {"0", "0.0"}, {"-1", "-1.0"}


def recognises(source: Source) -> bool:
    """Whether it is anything but a folder, since pairs have no other format."""
    return source.container != "folder"


def read(source: Source, nlp: Language) -> Iterator[Entry]:
    """An entry for each row that has a label and two texts."""
    options, given = source.options, _given_texts(source)
    names, rows = _split_header(source, given)
    first, second = _text_columns(source, names, given)
    label = _label_column(source, names, (first, second))
    source.reading = (
        f"texts from {name_column(first, names)} and {name_column(second, names)}, labels from "
        f"{name_column(label, names)}"
    )
    for line, fields in rows:
        if len(fields) > len(names):
            cause = f"{len(fields)} columns, where the table has {len(names)}."
            raise source.origin(line).error(f"{cause} Quote a text that holds the separator.")
    filled = [Row(line, [*fields, *[""] * (len(names) - len(fields))]) for line, fields in rows]
    values = {fields[label].strip() for _, fields in filled}
    # Beside only 1, the number -1 is the other class.
    missing = {*_NO_LABEL, *(_NO_NUMBER if values & _ZEROS or values <= _NO_NUMBER else ())}
    labelled = [row for row in filled if row.fields[label].strip() not in missing]
    options.count("pairs without a label, which were left out", len(filled) - len(labelled))
    kept = [row for row in labelled if row.fields[first].strip() and row.fields[second].strip()]
    options.count("pairs with an empty text, which were left out", len(labelled) - len(kept))
    if rows and not kept:
        raise CtxembError(f"{source.name}: no row has two texts and a label ({source.reading}).")
    cells = [(source.origin(line), fields[label]) for line, fields in kept]
    found = cats_of_cells(cells, options.multilabel) if cells else []
    for (line, fields), cats in zip(kept, found, strict=True):
        yield Entry(source.origin(line), fields[first], cats=cats, second_text=fields[second])


def _given_texts(source: Source) -> list[Column]:
    """The two columns that --text-column names, with a comma between them."""
    if (given := source.options.text_column) is None:
        return []
    parts = [part.strip() for part in str(given).split(",")]
    if len(parts) != 2 or parts[0] == parts[1]:
        raise CtxembError(f"For pairs, --text-column names two columns, as in a,b. Not {given}.")
    return [int(part) if part.isdecimal() else part for part in parts]


def _split_header(source: Source, given: Sequence[Column]) -> tuple[list[str], list[Row]]:
    """The names of the columns, which are empty without a header, and the rows of data."""
    named = [plain_name(name) for name in given if isinstance(name, str)]

    def is_header(fields: Sequence[str]) -> bool:
        names = set(map(plain_name, fields))
        return any(map(names.issuperset, [named] if named else PAIR_NAMES))

    rows = list(source.text_table(is_header))
    found = (i for i, row in enumerate(rows[:MOST_TITLE_ROWS]) if is_header(row.fields))
    if (index := 0 if source.has_header else next(found, None)) is None:
        if not given and rows:
            raise _unnamed_texts(source, rows[0].fields)
        return [""] * max((len(row.fields) for row in rows), default=0), rows
    source.options.count("rows above the header, which were left out", index)
    header = rows[index].fields
    return [name.strip() for name in header], [r for r in rows[index + 1 :] if r.fields != header]


def _text_columns(source: Source, names: list[str], given: Sequence[Column]) -> Sequence[int]:
    if given:
        return [find_column(source.name, "--text-column", each, names) or 0 for each in given]
    plain = list(map(plain_name, names))
    if (usual := next(filter(set(plain).issuperset, PAIR_NAMES), None)) is None:
        raise _unnamed_texts(source, names)
    return list(map(plain.index, usual))


def _unnamed_texts(source: Source, first_row: Sequence[str]) -> CtxembError:
    return CtxembError(
        f"{source.name} has no two columns with the usual names of a pair's texts, such as "
        f"sentence1 and sentence2. It begins with {listing(first_row)}. Name or number the two, "
        "as with --text-column a,b."
    )


def _label_column(source: Source, names: list[str], texts: Sequence[int]) -> int:
    if (given := find_column(source.name, "--column", source.options.column, names)) is not None:
        return given
    plain = list(map(plain_name, names))
    others = {index for index, name in enumerate(plain) if name not in _IDS}.difference(texts)
    if usual := next((name for name in _LABEL_NAMES if name in plain), None):
        return plain.index(usual)
    if len(others) == 1:
        return others.pop()
    choices = listing(name_column(index, names) for index in sorted(others))
    advice = f"Choose among {choices} with --column." if others else "Each pair needs a label."
    raise CtxembError(f"{source.name} has no column with the usual name of a label. {advice}")
