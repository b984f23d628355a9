"""Reading the classes of `--labels`: a name in each line, or a table of names and descriptions."""

import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from ..errors import CtxembError
from ..text.accents import composed
from . import tables, typed_tables
from .files import DEFAULT_ENCODING, parse_json, read_all_lines, read_text, rereadable
from .tables import Row

# A file; or in memory the names, or the descriptions by their names.
Labels = str | PathLike[str] | Iterable[str] | Mapping[str, str | None]

_NAME_HEADER = re.compile(r"(label|class|category|intent)(name)?|names?|labels|classes|intents")
_DESCRIPTION_HEADER = re.compile(r"descriptions?|definitions?|meanings?")


def read_class_names(source: Labels, encoding: str = DEFAULT_ENCODING) -> dict[str, str]:
    """Each class's description by its name. It is empty where none was given."""
    if isinstance(source, str | PathLike):
        with rereadable(path := Path(source)):
            name, entries = str(path), _read_file(path, encoding)
    else:
        name, entries = "labels", _read_memory(source, "labels")
    classes: dict[str, str] = {}
    for place, label, description in entries:
        label = composed(label).replace("\N{NO-BREAK SPACE}", " ")
        if not label.strip():
            raise CtxembError(f"{place}: the class has no name.")
        if classes.setdefault(label.strip(), description.strip()) != description.strip():
            raise CtxembError(f"{place}: {label!r} was described in another way before.")
    if not classes:
        raise CtxembError(f"{name} names no class.")
    return classes


def _read_memory(source: object, name: str) -> list[tuple[str, str, str]]:
    """The place, the name and the description of each entry."""
    if not isinstance(source, Iterable) or isinstance(source, str):
        raise CtxembError(f"{name} must be a list of names, or descriptions by their names.")
    pairs = source.items() if isinstance(source, Mapping) else ((each, None) for each in source)
    entries = []
    for number, (label, description) in enumerate(pairs, start=1):
        place = f"{name}, entry {number}"
        if not (isinstance(label, str) and isinstance(description, str | None)):
            raise CtxembError(f"{place}: a class's name and its description must be strings.")
        entries.append((place, label, description or ""))
    return entries


def _read_file(path: Path, encoding: str) -> list[tuple[str, str, str]]:
    if tables.has_suffix(path, ".json"):
        return _read_memory(parse_json(path, read_text(path, encoding)), str(path))
    rows = [row for row in _read_rows(path, encoding) if any(map(str.strip, row.fields))]
    columns, width = (0, 1), 2
    for number, row in enumerate(rows[: tables.MOST_TITLE_ROWS]):
        # Above a single column, a title cannot be told from a class.
        if (named := _columns_in(row.fields)) and (len(row.fields) > 1 or not number):
            rows, columns, width = rows[number + 1 :], named, len(row.fields)
            break
    entries = []
    for row in rows:
        if len(row.fields) > width:
            cause = (
                f"{len(row.fields)} fields, where a name and at most a description are needed. "
                "Quote a description that has commas, or add the header `name,description`."
            )
            raise CtxembError.at(path, row.line, cause)
        label, description = (tables.cell_at(row.fields, column) for column in columns)
        entries.append((f"{path}, line {row.line}", label, description))
    return entries


def _read_rows(path: Path, encoding: str) -> Iterable[Row]:
    if typed_tables.is_workbook(path):
        return typed_tables.read_workbook(path, _is_header)[0]
    # A list that was pasted from a chat may have Markdown's fences, and no name looks like one.
    lines = ["" if line.startswith("```") else line for line in read_all_lines(path, encoding)]
    separator = tables.find_separator(lines, is_table=True, is_header=_is_header)
    # Only some classes may have a description, and a name never has a tab in it.
    if not separator and any("\t" in line.strip() for line in lines):
        separator = "\t"
    elif not separator and tables.has_suffix(path, ".csv"):
        separator = ","
    if separator:
        return tables.split_quoted(path, lines, separator)
    return [Row(number, (line,)) for number, line in enumerate(lines, start=1)]


def _is_header(fields: Sequence[str]) -> bool:
    return _columns_in(fields) is not None


def _columns_in(header: Sequence[str]) -> tuple[int, int] | None:
    """The columns of the names and of the descriptions, if this row is a header."""
    plain = list(map(tables.plain_name, header))
    names = [number for number, word in enumerate(plain) if _NAME_HEADER.fullmatch(word)]
    described = [number for number, word in enumerate(plain) if _DESCRIPTION_HEADER.fullmatch(word)]
    # A class may be called "name", and its description is then a phrase.
    if len(names) != 1 or (not described and any(" " in field.strip() for field in header[1:])):
        return None
    return names[0], described[0] if described else len(header)
