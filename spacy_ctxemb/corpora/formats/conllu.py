"""CoNLL-U, the ten columns of Universal Dependencies. Entities may stand in the last of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...io.tables import Fields, Table, plain_name
from ...text.tags import OUTSIDE, split_tag
from ..entries import Located
from ..sources.source import Source
from ..tables.conllu_columns import FORM, MISC, TOKEN_NUMBER
from . import columns

_NAMES = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")


def recognises(source: Source) -> bool:
    """Whether the first token is numbered and has at least ten columns."""
    first = next((line for line in source.filled_head if line[0] != "#"), "")
    fields = first.split("\t")
    return len(fields) > MISC and fields[0].split("-")[0] == "1" and not fields[FORM].isdigit()


def read(source: Source) -> Iterator[Located]:
    """Read the file as columns, with the entities of MISC as one more."""
    table, options = source.token_table(), source.options
    column = plain_name(options.column) if isinstance(options.column, str) else options.column
    if column in _NAMES:
        column = _NAMES.index(str(column)) + 1
        source.options = options.but(column=column)
    key = None if source.wanted.is_token_tags else _entity_key(source, table, column)
    if key:
        width = max(map(len, table.rows))
        rows = [
            (*row, *["_"] * (width - len(row)), _tag(row, key)) if _is_word(row) else row
            for row in table.rows
        ]
        table = replace(table, rows=rows)
        source.options = options.but(column=width + 1)
    yield from columns.read_table(source, table)
    if key:
        source.reading = f"tokens from column 2, tags from {key}= in column 10"


def _entity_key(source: Source, table: Table, column: int | str | None) -> str | None:
    """The attribute of MISC that holds span tags, unless a column of their own does."""
    rows = [row for row in set(table.rows) if _is_word(row)]
    has_column = any(map(_opens_span, {field for row in rows for field in row[MISC:]}))
    if (column is None and has_column) or (isinstance(column, int) and column != MISC + 1):
        return None
    values: dict[str, Counter[bool]] = defaultdict(Counter)
    for row in rows:
        for key, value in _attributes(row).items():
            if value != OUTSIDE:
                values[key][_opens_span(value)] += 1
    keys = sorted(key for key, found in values.items() if found[True] > found[False])
    if isinstance(column, str):
        keys = [key for key in keys if plain_name(key) == column]
    if len(keys) > 1:
        raise source.error(
            f"both {keys[0]}= and {keys[1]}= hold span tags. Choose one, as with "
            f"--column {keys[0]}."
        )
    return next(iter(keys), None)


def _opens_span(value: str) -> bool:
    return bool((parts := split_tag(value)) and parts[1])


def _is_word(row: Fields) -> bool:
    return len(row) > MISC and TOKEN_NUMBER.fullmatch(row[0]) is not None


def _attributes(row: Fields) -> dict[str, str]:
    return dict(part.split("=", 1) for part in row[MISC].split("|") if "=" in part)


def _tag(row: Fields, key: str) -> str:
    return _attributes(row).get(key, OUTSIDE)
