"""Working out which columns of a table hold the texts and which their labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from ...errors import CtxembError
from ...io.tables import MOST_TITLE_ROWS, Row, plain_name
from ..classes import cats_of_cells, check_first_row, is_number
from ..options import split_columns
from ..sources.field_names import (
    FLAGS,
    LABEL_NAMES,
    TEXT_NAMES,
    find_column,
    is_rival,
    listing,
    name_column,
)
from ..sources.source import Source

HeaderTest = Callable[[Sequence[str]], bool]
_ROW_NUMBERS = ("", "id", "idx", "index", "unnamed:0", "pairid")


def header_test(source: Source) -> HeaderTest:
    """A header has the names that the user gave, or else names for both text and label."""
    given = set(map(plain_name, source.options.column_names))
    whole = {plain_name(str(source.options.column)), plain_name(str(source.options.text_column))}

    def is_header(fields: Sequence[str]) -> bool:
        names = set(map(plain_name, fields))
        has_both = not names.isdisjoint(TEXT_NAMES) and not names.isdisjoint(LABEL_NAMES)
        # A name may hold a comma itself, as a form's question does.
        has_given = bool(given) and (given <= names or any("," in name for name in whole & names))
        return len(fields) > 1 and (has_both or has_given)

    return is_header


def _header_index(source: Source, rows: Sequence[Row], is_header: HeaderTest) -> int | None:
    """Where the header is, if there is one. What stands above it is a title."""
    top = list(enumerate(rows[:MOST_TITLE_ROWS]))
    if source.has_header and rows:
        return 0
    index = next((i for i, row in top if is_header(row.fields)), None)
    if index is None and source.is_named_table and rows:
        # A title has one cell, and may also stand above a header of less usual names.
        first = next((i for i, row in top if len(row.fields) > 1), 0)
        return first if _is_half_header(rows[first], rows[first + 1 :]) else None
    return index


def _is_half_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row names only the text or only the label, or stands over a column of numbers."""
    names = list(map(plain_name, row.fields))
    cells = {(index, cell) for index, cell in enumerate(row.fields) if cell}
    below = [other for other in below[:100] if other.fields != row.fields]
    if len(names) < 2 or any(not cells.isdisjoint(enumerate(other.fields)) for other in below):
        return False
    is_prose = any(len(field.split()) > 3 or "?" in field for field in row.fields)
    for index, name in enumerate(names):
        column = [other.fields[index] for other in below if index < len(other.fields)]
        recur = 2 * len(set(column)) <= len(column)
        if name in LABEL_NAMES:
            return not is_prose or name in ("label", "labels") or recur
        # In "Nice work,comment", the name of a text stands over single words, so it is a label.
        is_label = all(len(cell.split()) < 2 for cell in column) and " " in "".join(row.fields)
        if name in TEXT_NAMES and not is_prose and not is_label:
            return True
        if len(column) > 1 and all(map(is_number, column)) and name and not is_number(name):
            return True
    return False


class TextColumns:
    """The cells of a table by column, and the choice of what each column is for."""

    def __init__(self, source: Source, is_header: HeaderTest) -> None:
        self.source, self.options = source, source.options
        rows = list(source.text_table(is_header))
        index = _header_index(source, rows, is_header)
        self.header = None if index is None else rows[index].fields
        self.options.left_out("rows above the header", index or 0)
        self.rows = [row for row in rows[index or 0 :] if row.fields != self.header]
        if not self.rows:
            raise CtxembError(f"{source.name} is empty: it holds no labelled text.")
        self.origin = source.origin(rows[index or 0].line)
        self.origins = [source.origin(row.line) for row in self.rows]
        widths = Counter(len(row.fields) for row in self.rows)
        width = len(self.header) if self.header else max(widths, key=lambda n: (widths[n], n))
        if width == 1:
            raise self.origin.error("only one column. Each text needs a label.")
        cells = [source.cells(row, width) for row in self.rows]
        self.columns: list[Sequence[str]] = list(zip(*cells, strict=True))
        self.names = [name.strip() for name in self.header] if self.header else [""] * width
        self.plain = list(map(plain_name, self.names))
        self.given_texts = self._given("--text-column", self.options.text_column)

    def _given(self, option: str, columns: int | str | None) -> list[int]:
        is_one = isinstance(columns, str) and plain_name(columns) in self.plain
        wanted = [columns] if is_one else split_columns(columns)
        return [find_column(self.source.name, option, each, self.names) or 0 for each in wanted]

    def shown(self, indices: Sequence[int]) -> str:
        """Some columns with their commonest values, for the user to choose among."""
        values = ([value for value, _ in Counter(self.columns[i]).most_common(3)] for i in indices)
        return "; or ".join(
            f"{name_column(index, self.names)}, with {listing(common)}"
            for index, common in zip(indices[:4], values, strict=False)
        )

    def _only(self, indices: Sequence[int], what: str, option: str) -> int:
        """The one column that fits. Copies of it are no choice to make."""
        if len({self.columns[index] for index in indices}) > 1:
            name = self.names[indices[1]]
            example = name if name.isidentifier() else indices[1] + 1
            raise self.origin.error(
                f"the {what} could be {self.shown(indices)}. Choose one, as with "
                f"{option} {example}."
            )
        return indices[0]

    def named_labels(self, groups: Sequence[Sequence[str]]) -> list[int]:
        """The columns of the labels that the user or the header names."""
        if given := self._given("--column", self.options.column):
            if set(given) & set(self.given_texts):
                raise self.source.error("--column and --text-column name one column.")
            return given
        free = [i for i, cells in enumerate(self.columns) if i not in self.given_texts]
        filled = [index for index in free if any(self.columns[index])]
        for among, names in product((filled, free), groups):
            if named := [index for index in among if self.plain[index] in names]:
                break
        else:
            return []
        name, cells = self.plain[named[0]], self.columns[named[0]]
        rivals = [i for i in filled if is_rival(name, cells, self.plain[i], self.columns[i])]
        return [self._only(list(dict.fromkeys(named + rivals)), "labels", "--column")]

    def _is_prose(self, index: int) -> bool:
        """Whether the cells have several words each, which a name, a date or an address has not."""
        cells = set(filter(None, self.columns[index][:1000]))
        words = sum(word[0].isalpha() for cell in cells for word in cell.split())
        words += sum(char > "\u0e00" for cell in cells for char in cell) // 2
        return words > 2 * len(cells) and 20 * len(cells) > min(len(self.rows), 1000)

    def find_text(self, labels: Sequence[int]) -> int:
        """The column with a text's name, unless far longer texts stand beside it, or the prose."""
        if len(self.given_texts) > 1:
            raise CtxembError("--text-column names two columns only for --task pair.")
        if self.given_texts:
            return self.given_texts[0]
        others = [index for index in range(len(self.columns)) if index not in labels]
        if not others:
            raise self.origin.error("no column is left for the texts. Check --column.")
        sizes = {index: sum(map(len, set(self.columns[index]))) for index in others}
        named = [i for i in others if self.plain[i] in TEXT_NAMES or self.plain[i][-4:] == "text"]
        if sure := [index for index in named if self.plain[index] == "text"]:
            return self._only(sure, "texts", "--text-column")
        prose = list(filter(self._is_prose, others))
        # An address or an id can be longer than the texts.
        spaced = [i for i in others if any(" " in cell.strip() for cell in self.columns[i])]
        longest = max(prose or named or spaced or others, key=sizes.__getitem__)
        if named := [index for index in named if index in prose] or named:
            least = 2 * max(sizes[index] for index in named)
            fitting = named + [index for index in prose if sizes[index] > least]
            return self._only(fitting, "texts", "--text-column")
        # Labels may have several words too, but they recur.
        fitting = [i for i in prose if i == longest or labels or not self._recurs(i)]
        return self._only(fitting or [longest], "texts", "--text-column")

    def _recurs(self, index: int) -> bool:
        """Whether the values recur as labels do. A few rows cannot show that they do not."""
        return 2 * len(set(self.columns[index])) <= len(self.rows) or len(self.rows) < 10

    def other_labels(self, texts: Sequence[int]) -> list[int]:
        """The only column beside the texts, or else the columns of 0 and 1, one for each label."""
        others = [index for index in range(len(self.columns)) if index not in texts]
        others = [i for i in others if not (self.header and self.plain[i] in _ROW_NUMBERS)]
        others = [index for index in others if any(self.columns[index])] or others
        flags = [i for i in others if 2 * sum(map(_is_flag, self.columns[i])) > len(self.rows)]
        if len(flags) > 1 and self.header and (len(texts) == 1 or self.options.multilabel):
            rivals = [i for i in others if i not in flags and self.plain[i][-2:] != "id"]
            if (rivals := list(filter(self._recurs, rivals))) and not self.options.multilabel:
                raise self.origin.error(
                    f"the labels could be {self.shown(rivals)}; or the columns of 0 and 1, "
                    f"{listing(self.names[i] for i in flags)}. Name one or several, as with "
                    f"--column {self.names[rivals[0]]}, or pass --multilabel for all of the latter."
                )
            return flags
        if len(others) == 1:
            return others
        found = "no column is called label" if self.header else "no header names text and label"
        choices = self.shown(others) or "no other column"
        raise self.origin.error(f"{found}. There is {choices}. Name the labels' with --column.")

    def classes(
        self, labels: Sequence[int], rows: Sequence[int]
    ) -> Iterator[tuple[int, dict[str, float]]]:
        """Each of these rows with its classes, from one column or from a flag for each class."""
        if len(labels) > 1:
            return (
                (row, {self.names[i] or str(i + 1): self._flag(row, i) for i in labels})
                for row in rows
            )
        cells = [(self.origins[row], self.columns[labels[0]][row]) for row in rows]
        # Survey tools put a second header below the first, with the questions in full.
        if not self.header or cells[0][1].count(" ") > 2:
            check_first_row([cell for _, cell in cells], cells[0][0], self.options)
        found = cats_of_cells(cells, self.options.multilabel, self.names[labels[0]])
        return zip(rows, found, strict=True)

    def _flag(self, row: int, index: int) -> float:
        if not _is_flag(cell := self.columns[index][row]):
            cause = f"{cell!r:.40} under {self.names[index]}, where 0 or 1 is needed."
            raise self.origins[row].error(cause)
        return float(FLAGS[cell.strip().lower()])

    def describe(self, texts: Sequence[int], labels: Sequence[int]) -> None:
        """Tell the summary which column served as what."""
        used = {*texts, *labels}
        unused = [i for i, cells in enumerate(self.columns) if i not in used and any(cells)]
        parts = {"texts from": texts, "labels from": labels, "and not": unused}
        self.source.reading = ", ".join(
            f"{use} {listing(name_column(index, self.names) for index in indices)}"
            for use, indices in parts.items()
            if indices
        )


def _is_flag(value: str) -> bool:
    return value.strip().lower() in FLAGS
