"""Tables whose cells have types: Excel workbooks, and Parquet and Arrow files."""

import json
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from ..errors import CtxembError
from . import files
from .extras import import_extra
from .tables import MOST_TITLE_ROWS, Fields, Table, has_suffix, trimmed


def as_fields(values: Iterable[Any]) -> Fields:
    """Typed cells as a CSV file would hold them. Lists and dicts become JSON."""
    return trimmed(map(_as_text, values))


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def is_workbook(path: Path) -> bool:
    """Whether a file is one of Excel's, by its name or else its contents."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise CtxembError(f"{path} is a kind of workbook that we do not read. Save it as .xlsx.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return True
    local = files.local_file(path)
    with suppress(OSError, zipfile.BadZipFile):
        if local.is_file():
            with zipfile.ZipFile(local) as archive:
                return "xl/workbook.xml" in archive.namelist()
    return False


def read_workbook(
    path: Path, is_header: Callable[[Sequence[str]], bool] = lambda row: False
) -> tuple[Table, int]:
    """The visible sheet that holds the data, and the number of other filled sheets.

    That is the one with a header, or else the one with a table. A formula gives its saved value.
    """
    openpyxl = import_extra("openpyxl", "xlsx")
    escape = import_extra("openpyxl.utils.escape", "xlsx")
    local, sheets = files.local_file(path), {}
    # openpyxl warns of the styles that it drops, and fails on a damaged file in many ways.
    with (
        _damage(path, "workbook"),
        warnings.catch_warnings(action="ignore"),
        local.open("rb") as file,
    ):
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > files.MAX_CHARACTERS:
            raise CtxembError(f"{path} holds over {files.MAX_CHARACTERS:,} bytes. Save it as CSV.")
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some writers state a size that is too small.
            rows = [
                as_fields(escape.unescape(v) if isinstance(v, str) else v for v in values)
                for values in islice(sheet.values, files.MAX_LINES)
            ]
            if any(rows) and sheet.sheet_state == "visible":
                sheets[sheet.title] = rows
    if not sheets:
        raise CtxembError(f"{path} is empty: no sheet holds anything.")
    wide = {title: [row for row in rows if len(row) > 1] for title, rows in sheets.items()}
    headed = [title for title in wide if any(map(is_header, wide[title][:MOST_TITLE_ROWS]))]
    title, *others = headed or [title for title in wide if wide[title]] or sheets
    if others:
        raise CtxembError(
            f"{path}: the data could be on the sheet {title!r}, or on {others[0]!r}. Hide all but "
            "one, or save each that you want as a file of its own, in one folder."
        )
    return Table(range(1, len(sheets[title]) + 1), sheets[title]), len(sheets) - 1


def arrow_kind(path: Path) -> Literal["parquet", "arrow"] | None:
    """Whether a file is Parquet, or the Arrow stream that Hugging Face's `save_to_disk` writes."""
    if path.suffix.lower() == ".arrow":
        return "arrow"
    if has_suffix(path, ".parquet"):
        return "parquet"
    with suppress(OSError), files.local_file(path).open("rb") as file:
        return "parquet" if file.read(5) == b"PAR1\x15" else None
    return None


def read_arrow(path: Path) -> tuple[list[dict[str, Any]], dict[bytes, bytes]]:
    """The rows of a Parquet or Arrow file, and the metadata of its schema."""
    parquet, ipc = (import_extra(f"pyarrow.{name}", "parquet") for name in ("parquet", "ipc"))
    kind, local = arrow_kind(path), files.local_file(path)
    with _damage(path, f"{str(kind).title()} file"), local.open("rb") as file:
        if kind == "arrow":
            table = ipc.open_stream(file).read_all()
        elif (stored := parquet.ParquetFile(file)).metadata.num_rows > files.MAX_LINES:
            raise CtxembError(f"{path} holds over {files.MAX_LINES:,} rows. Split it.")
        else:
            table = stored.read()
        return table.to_pylist(), table.schema.metadata or {}


@contextmanager
def _damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except CtxembError:
        raise
    except Exception as error:
        raise CtxembError(f"{path} is damaged, or is no {kind} ({str(error)[:200]}).") from error
