"""A source of data: a file, a folder, or objects in memory, in the views that formats ask for.

This module knows the containers (text, JSON, workbooks, Parquet, frames). What the lines, rows or
records mean is for `formats/` to say, so that every format can come in any container.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ...errors import CtxembError
from ...io import tables, typed_tables
from ...io.files import read_all_lines, read_lines, read_text
from ...io.tables import Row, Table, plain_name
from ...text.pairs import boundary_of, is_pair, mark_pair
from ..annotations import Annotation
from ..options import Column, ReadOptions
from ..origin import Origin, check_text
from .field_names import TEXT_NAMES, TOKEN_NAMES, find_column, first_named
from .json_files import is_json, read_items
from .records import Record, feature_classes, make_record, unwrap, with_class_names

# "records" may each have their own fields, while the rows of a "frame" share their columns.
Container = Literal["text", "workbook", "records", "frame", "docs", "folder"]
IN_MEMORY = "the data"
CLASS_FILES = ("dataset_info.json", "label.json")
_SAMPLE = 200


@dataclass(eq=False)
class Source:
    """Something to read.

    name: what messages call it. path: its file or folder. In memory, it is only the name.
    nlp: the pipeline whose vocabulary and tokenizer make the Docs.
    files: those of a folder. is_one_of_many: it lies in a folder of data, beside others.
    reading: a format says here which column served as what, for the summary.
    """

    path: Path
    options: ReadOptions
    nlp: Language
    files: Sequence[Path] = ()
    is_one_of_many: bool = False
    reading: str = ""

    def __post_init__(self) -> None:
        self.name = str(self.path)

    @property
    def wanted(self) -> Annotation:
        """What is to be read from it."""
        return self.options.wanted

    def within(self, file: Path) -> "Source":
        """One of a folder's files."""
        return Source(file, self.options, self.nlp)

    def error(self, cause: str) -> CtxembError:
        """An error that names the source."""
        return CtxembError(f"{self.name}: {cause}")

    @cached_property
    def container(self) -> Container:
        """What holds the data."""
        if self.files:
            return "folder"
        if self.path.suffix.lower() == ".spacy" or self.options.format == "spacy":
            return "docs"
        if typed_tables.is_workbook(self.path):
            return "workbook"
        if typed_tables.arrow_kind(self.path):
            return "frame"
        return "records" if is_json(self.path, self._first_lines) else "text"

    @property
    def is_empty(self) -> bool:
        """Whether it is a text file with nothing but white space."""
        return self.container in ("text", "records") and not self._first_lines

    @property
    def head(self) -> list[str]:
        """The first lines of a text file, by which a format is known. Other sources have none."""
        return self._first_lines if self.container == "text" else []

    @property
    def filled_head(self) -> list[str]:
        """Those of the first lines that are not blank."""
        return [line for line in self.head if line.strip()]

    @property
    def json_opening(self) -> str:
        """The start of a JSON file. Other sources have none."""
        is_json = self.container == "records" and self.name != IN_MEMORY
        return "".join(line[:100_000] for line in self._first_lines) if is_json else ""

    @cached_property
    def _first_lines(self) -> list[str]:
        lines, size, filled = [], 0, 0
        for _, line in islice(read_lines(self.path, self.options.encoding), 100_000):
            lines.append(line)
            size, filled = size + len(line), filled + bool(line.strip())
            if filled >= 1000 or (filled > 1 and size > 5_000_000):
                break
        return lines if filled else []

    def lines(self) -> list[str]:
        """All the lines of a text file, without their ends."""
        if self.container not in ("text", "records") or self.name == IN_MEMORY:
            raise CtxembError(f"{self.name} is not a text file, which that --format needs.")
        return read_all_lines(self.path, self.options.encoding)

    def filled_lines(self) -> Iterator[tuple[Origin, str]]:
        """The lines that are not blank, with their places."""
        return ((self.origin(n), line) for n, line in enumerate(self.lines(), 1) if line.strip())

    def origin(self, line: int) -> Origin:
        """The place of one of its lines or rows."""
        if self.container == "records" and self.sample:
            return self.sample[0].origin._replace(line=line)
        return Origin(self.name, line, "line" if self.container == "text" else "row")

    @property
    def has_header(self) -> bool:
        """Whether the first row of its tables is known to hold the names of the columns."""
        return self.container in ("records", "frame")

    @property
    def is_named_table(self) -> bool:
        """Whether its name or container says that it is a table."""
        return self.container != "text" or tables.has_suffix(self.path, ".csv", ".tsv")

    def token_table(self) -> Table:
        """The rows of a file that has one token in each, with its blank rows."""
        if self.container != "text":
            return self._typed_table
        lines = self.lines()
        separator = tables.find_separator(lines, is_table=tables.has_suffix(self.path, ".csv"))
        return tables.split_lines(self.name, lines, separator)

    def text_table(self, is_header: Callable[[Sequence[str]], bool]) -> Table:
        """The filled rows of a table whose cells hold texts."""
        if self.container != "text":
            return Table.of([row for row in self._typed_table if row.fields])
        lines = tables.without_fences(self.lines())
        separator = tables.find_separator(lines, is_table=True, is_header=is_header) or "\t"
        table = tables.split_quoted(self.name, lines, separator)
        if swallowed := tables.find_swallowed_rows(table, separator):
            self.options.doubt(
                self.origin(swallowed[0]),
                f"this could be one quoted text up to line {swallowed[-1]}, or a row in each line. "
                'If the quotes belong to the texts, write those cells like "a ""b"" c".',
            )
        return table

    def top_rows(self, is_header: Callable[[Sequence[str]], bool]) -> list[tables.Fields]:
        """The first rows of a text file, if it has a separator."""
        separator = tables.find_separator(self.head, is_table=False, is_header=is_header)
        return tables.first_rows(self.head, separator)

    def cells(self, row: Row, width: int) -> list[str]:
        """A cell for each column of a row's table."""
        if len(row.fields) > width:
            cause = f"{len(row.fields)} columns, where the table has {width}."
            raise self.origin(row.line).error(f"{cause} Quote a text that holds the separator.")
        return [*row.fields, *[""] * (width - len(row.fields))]

    @cached_property
    def _typed_table(self) -> Table:
        if self.container == "workbook":
            table, others = typed_tables.read_workbook(self.path, self._names_texts)
            self.options.left_out("other sheets", others)
            return table
        records = list(self.records())
        names = {name.strip().lower(): name for record in records for name in record.names}
        rows = [typed_tables.as_fields(map(record.get, names)) for record in records]
        for record, row in zip(records, rows, strict=True):
            check_text("".join(row), record.origin)
        lines = [record.origin.line for record in records]
        return Table([1, *lines], [tuple(names.values()), *rows])

    @cached_property
    def sample(self) -> list[Record]:
        """The first records, by which a format is known. A file without a header has none."""
        if self.has_header:
            return list(islice(self._filled_records(), _SAMPLE))
        if self.container == "workbook":
            return list(islice(self._below_header(self._typed_table, is_sample=True), _SAMPLE))
        rows = self.top_rows(self._names_texts)
        top = Table(range(1, len(rows) + 1), rows)
        return list(islice(self._below_header(top, is_sample=True), _SAMPLE))

    @cached_property
    def names(self) -> list[str]:
        """The fields of the first records, in lower case."""
        return list(dict.fromkeys(name for record in self.sample for name in record.fields))

    def named(self, wanted: Iterable[str]) -> str | None:
        """The field whose plain name comes first among the wanted ones."""
        return first_named(self.names, wanted)

    def sampled(self, name: str | None) -> list[Any]:
        """The values that the first records have in a field."""
        return [record.get(name) for record in self.sample]

    @cached_property
    def given_labels(self) -> str | None:
        """The field that `--column` asks for."""
        return self._given("--column", self.options.column)

    @cached_property
    def given_texts(self) -> str | None:
        """The field that `--text-column` asks for."""
        return self._given("--text-column", self.options.text_column)

    def _given(self, option: str, column: Column) -> str | None:
        if isinstance(column, str) and plain_name(column) not in map(plain_name, self.names):
            # Records leave out the fields that are empty, so it may first occur further down.
            key = column.strip().lower()
            if self.container == "records" and any(key in r.fields for r in self._filled_records()):
                return key
        index = find_column(self.name, option, column, self.names)
        return None if index is None else self.names[index]

    def records(self) -> Iterator[Record]:
        """All the records. In a table, those are the rows below the header."""
        if not self.has_header:
            return self._below_header(self.text_table(self._names_texts))
        return self._filled_records(count=True)

    def _filled_records(self, count: bool = False) -> Iterator[Record]:
        for origin, item in self._items():
            if item not in (None, {}, []):
                yield with_class_names(make_record(origin, item), self._class_names)
            elif count:
                self.options.left_out("empty records")

    def _items(self) -> Iterable[tuple[Origin, Any]]:
        if self.container == "records":
            return read_items(self.path, self.options.encoding, self._first_lines)
        rows = self._arrow[0] if self.container == "frame" else []
        return ((self.origin(number), _plain(row)) for number, row in enumerate(rows, start=1))

    @cached_property
    def _arrow(self) -> tuple[list[dict[str, Any]], dict[bytes, bytes]]:
        return typed_tables.read_arrow(self.path)

    @cached_property
    def _class_names(self) -> dict[str, list[str]]:
        """The names that Hugging Face keeps in a file's schema, or in a file beside it."""
        info, numbers = (self.path.parent / name for name in CLASS_FILES)
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            if self.container == "frame" and b"huggingface" in self._arrow[1]:
                schema = json.loads(self._arrow[1][b"huggingface"])
                return feature_classes(schema["info"]["features"])
            if info.is_file():
                return feature_classes(json.loads(read_text(info))["features"])
            if numbers.is_file():
                names = json.loads(read_text(numbers))
                if isinstance(names, dict):
                    by_number = {number: name for name, number in names.items()}
                    names = [by_number[number] for number in range(len(names))]
                columns = ("tags", "ner_tags", "label", "labels", str(self.options.column))
                return {column: list(map(str, names)) for column in columns}
        return {}

    def _names_texts(self, fields: Sequence[str]) -> bool:
        """Whether a row is a header with a column of texts or words."""
        wanted = {*TEXT_NAMES, *TOKEN_NAMES, "annotationid"}
        wanted |= {plain_name(name) for name in self.options.column_names}
        return not wanted.isdisjoint(map(plain_name, fields))

    def _below_header(self, table: Table, is_sample: bool = False) -> Iterator[Record]:
        rows = (row for row in table if row.fields)
        top = islice(rows, tables.MOST_TITLE_ROWS)
        header = next((f for _, f in top if len(f) > 1 and self._names_texts(f)), ())
        for line, fields in rows if header else ():
            if fields != header:
                # A sample is also taken of files that turn out to be no table.
                row = Row(line, fields[: len(header)] if is_sample else fields)
                cells = self.cells(row, len(header))
                yield Record(self.origin(line), dict(zip(header, cells, strict=True)))


class Memory(Source):
    """Records, pairs, Docs, Examples, a pandas frame or a `datasets.Dataset`."""

    def __init__(self, data: Any, options: ReadOptions, nlp: Language) -> None:
        super().__init__(Path(IN_MEMORY), options, nlp)
        self._is_frame = hasattr(data, "iloc") and hasattr(data, "columns")
        features: Any = getattr(data, "features", None)
        self._features = features.to_dict() if hasattr(features, "to_dict") else None
        if self._is_frame:
            data = data.astype(object).where(data.notna(), None).to_dict("records")
        elif isinstance(data, Mapping):
            if any(hasattr(part, "features") for part in data.values()):
                raise CtxembError(f"Pass one of the splits, such as data[{next(iter(data))!r}].")
            data = unwrap(_plain(data))
        elif isinstance(data, Doc | Example):
            data = [data]
        elif not isinstance(data, Iterable):
            raise CtxembError(f"The data is a path or a list of records, not {data!r:.60}.")
        self.items = [_gold_of(item) if isinstance(item, Example) else item for item in data]

    @cached_property
    def container(self) -> Container:
        """What holds the data."""
        if self.items and all(isinstance(item, Doc) for item in self.items):
            return "docs"
        return "frame" if self._is_frame or self._features else "records"

    @property
    def is_empty(self) -> bool:
        """Whether there are no items."""
        return not self.items

    def origin(self, line: int) -> Origin:
        """The place of one of its items."""
        return Origin(self.name, line, "record")

    def _items(self) -> Iterable[tuple[Origin, Any]]:
        return ((self.origin(n), _plain(item)) for n, item in enumerate(self.items, start=1))

    @cached_property
    def _class_names(self) -> dict[str, list[str]]:
        return feature_classes(self._features)


def _gold_of(example: Example) -> Doc:
    """`Example.from_dict` leaves a pair's marks on the predicted side alone."""
    gold: Doc = example.reference
    if is_pair(example.predicted) and not is_pair(gold) and len(gold) == len(example.predicted):
        mark_pair(gold := gold.copy(), boundary_of(example.predicted))
    return gold


def _plain(value: Any) -> Any:
    """A value with NumPy's arrays and numbers as Python's, and NaN as None."""
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple | set):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    return _plain(value.tolist()) if hasattr(value, "tolist") else value
