"""Opening users' text files."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import smart_open

from ..errors import CtxembError

DEFAULT_ENCODING = "utf-8-sig"
# A JSON record of spaCy's longest text, with its tokens, fits in one line.
MAX_LINE = 50_000_000
MAX_CHARACTERS, MAX_LINES = 500_000_000, 10_000_000


@contextmanager
def open_text(
    path: Path, encoding: str = DEFAULT_ENCODING, errors: str = "strict"
) -> Iterator[TextIO]:
    """Open a plain or compressed file. Faults while reading become errors that name it."""
    try:
        with _reading(path), smart_open.open(path, encoding=encoding, errors=errors) as stream:
            yield stream
    except UnicodeError as error:
        if zipfile.is_zipfile(path):
            advice = "Unpack it, or save the workbook as CSV UTF-8."
            raise CtxembError(f"{path} is a zip archive or a workbook. {advice}") from error
        raise CtxembError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding with "
            "--encoding (in a config, the reader's `encoding`), such as latin-1, cp1252 or utf-16."
        ) from error


def read_start(path: Path, size: int) -> bytes:
    """The first bytes of a file, decompressed."""
    check_rereadable(path)
    with _reading(path), smart_open.open(path, "rb") as stream:
        return bytes(stream.read(size))


def check_rereadable(path: Path) -> None:
    if path.is_fifo() or path.is_char_device():
        raise CtxembError(
            f"{path} is a pipe or a device, and must be read twice. Save it as a file."
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, LookupError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise CtxembError(f"Cannot read {path}: {cause}") from error


def read_lines(path: Path, encoding: str = DEFAULT_ENCODING) -> Iterator[tuple[int, str]]:
    """Numbered lines without their ends. Joined files have a byte-order mark where each began."""
    with open_text(path, encoding) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE + 1), ""), start=1):
            if len(line) > MAX_LINE:
                raise CtxembError.at(path, number, f"longer than {MAX_LINE:,} characters.")
            check_is_text(path, number, line)
            yield number, line.rstrip("\r\n").removeprefix("\ufeff")


def check_is_text(path: Path, number: int, line: str) -> None:
    if "\0" in line and line.count("\0") * 3 > len(line):
        cause = "NUL characters: this is a binary file, or it needs --encoding utf-16."
        raise CtxembError.at(path, number, cause)


def read_all_lines(path: Path, encoding: str = DEFAULT_ENCODING) -> list[str]:
    """For a reader that needs the whole file, which a small archive could make endless."""
    lines, size = [], 0
    for number, line in read_lines(path, encoding):
        if (size := size + len(line)) > MAX_CHARACTERS or number > MAX_LINES:
            raise CtxembError(
                f"{path} holds over {MAX_CHARACTERS:,} characters or {MAX_LINES:,} lines. Split it "
                "into several files in one folder."
            )
        lines.append(line)
    return lines


def list_files(path: Path) -> list[Path]:
    """The file itself, or every file below a folder that is not hidden, in a fixed order."""
    if not path.exists():
        raise CtxembError(f"{path} does not exist.")
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(path).parts)
    ]
    if not found:
        raise CtxembError(f"The folder {path} holds no files.")
    return found
