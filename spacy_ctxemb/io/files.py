"""Opening the text files that users give us."""

import json
import lzma
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import smart_open

from ..errors import CtxembError
from .terminal import progress_bar

DEFAULT_ENCODING = "utf-8-sig"
# A JSON record of spaCy's longest text, with its tokens, fits in one line.
MAX_LINE = 50_000_000
MAX_CHARACTERS, MAX_LINES = 500_000_000, 10_000_000
STANDARD_INPUT = Path("-")

_LFS_OPENING, _LONGEST_LFS_POINTER = b"version https://git-lfs", 1024
# For each pipe inside a `rereadable` block, the file that holds its bytes.
_pipe_copies: dict[Path, Path] = {}


def check_not_lfs_pointer(path: Path) -> None:
    """Refuse the small file that Git LFS leaves in place of one that was not downloaded.

    Anything else passes, folders and missing files too, so call this before opening any file.
    """
    with _reading(path):
        is_small = path.is_file() and path.stat().st_size <= _LONGEST_LFS_POINTER
        if is_small and path.read_bytes().startswith(_LFS_OPENING):
            raise CtxembError(
                f"{path} is a Git LFS pointer, and not the file that it stands for. Run `git lfs "
                "pull` in its repository, or download the file itself."
            )


@contextmanager
def open_text(
    path: Path, encoding: str = DEFAULT_ENCODING, newline: str | None = None
) -> Iterator[TextIO]:
    """Open a plain or compressed file. Faults while reading become errors that name it."""
    local = local_file(path)
    try:
        with (
            _reading(path),
            smart_open.open(local, encoding=encoding, newline=newline) as stream,
        ):
            yield stream
    except UnicodeError as error:
        raise CtxembError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding with "
            "--encoding (in a config, the reader's `encoding`), such as latin-1, cp1252 or utf-16. "
            "If it is a zip archive or a workbook, unpack it or save it as CSV."
        ) from error


def local_file(path: Path) -> Path:
    """The path to hand to a library that opens the file itself.

    It is absolute, since libraries take the `ner:` of `ner:v2.conll` for the scheme of a URL.
    """
    check_not_lfs_pointer(local := _pipe_copies.get(path, path))
    return local.absolute()


def is_pipe(path: Path) -> bool:
    """Whether the path can be read only once. `-` stands for standard input."""
    return path == STANDARD_INPUT or path.is_fifo() or path.is_char_device()


@contextmanager
def rereadable(path: Path) -> Iterator[None]:
    """Within the block, a pipe can be opened any number of times, as a file can."""
    if not is_pipe(path) or path in _pipe_copies:
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        _copy_pipe(path, copy := Path(folder, path.name))
        _pipe_copies[path] = copy
        try:
            yield
        finally:
            del _pipe_copies[path]


def _copy_pipe(path: Path, copy: Path) -> None:
    with (
        _reading(path),
        nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as pipe,
        copy.open("wb") as file,
    ):
        while chunk := pipe.read(2**20):
            file.write(chunk)
            if file.tell() > MAX_CHARACTERS:
                raise CtxembError(f"{path} gives over {MAX_CHARACTERS:,} bytes. Save it as files.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, LookupError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise CtxembError(f"Cannot read {path}: {cause}") from error
    except Exception as error:
        # The library for Zstandard is optional, so its error is known here only by name.
        if type(error).__name__ == "ZstdError":
            raise CtxembError(f"Cannot read {path}: {error}") from error
        if isinstance(error, ImportError) and path.suffix.lower() == ".zst":
            advice = 'pip install "spacy-ctxemb[zst]"'
            raise CtxembError(f"Reading {path} needs the extra 'zst': {advice}") from error
        raise


def read_lines(path: Path, encoding: str = DEFAULT_ENCODING) -> Iterator[tuple[int, str]]:
    """The lines with their numbers, and without their ends.

    A byte-order mark is dropped from every line, as files that were joined have several.
    """
    with open_text(path, encoding) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE + 1), ""), start=1):
            yield number, _checked(path, number, line)


def _checked(path: Path, number: int, line: str) -> str:
    if len(line) > MAX_LINE:
        raise CtxembError.at(path, number, f"longer than {MAX_LINE:,} characters.")
    check_is_text(path, number, line)
    return line.rstrip("\r\n").removeprefix("\ufeff")


def read_text(path: Path, encoding: str = DEFAULT_ENCODING) -> str:
    """The whole text of a file, with its line ends as they are."""
    with open_text(path, encoding, newline="") as stream:
        text = "".join(islice(iter(lambda: stream.read(2**16), ""), MAX_CHARACTERS // 2**16 + 1))
    if len(text) > MAX_CHARACTERS:
        raise CtxembError(f"{path} holds over {MAX_CHARACTERS:,} characters. Split it.")
    check_is_text(path, 1, text)
    return text


def parse_json(path: Path, text: str, first_line: int = 1, **settings: Any) -> Any:
    """As `json.loads`, for a text that begins in that line of a file."""
    try:
        return json.loads(text, **settings)
    except (ValueError, RecursionError) as error:
        raise invalid_json(path, error, first_line) from error


def invalid_json(path: Path, error: Exception, first_line: int = 1) -> CtxembError:
    """Our error for one of the JSON parser's."""
    cause = f"not valid JSON ({getattr(error, 'msg', 'too deep or too large')})."
    return CtxembError.at(path, first_line + getattr(error, "lineno", 1) - 1, cause)


def check_is_text(path: Path, number: int, line: str) -> None:
    """Refuse a line that is largely NUL characters."""
    if "\0" in line and line.count("\0") * 3 > len(line):
        cause = "NUL characters: this is a binary file, or it needs --encoding utf-16."
        raise CtxembError.at(path, number, cause)


def read_all_lines(path: Path, encoding: str = DEFAULT_ENCODING) -> list[str]:
    """What `read_lines` gives, at once and up to a limit, since an archive can be of any size."""
    lines: list[str] = []
    distinct: dict[str, str] = {}  # The lines of a column file repeat, and can share their memory.
    size, name = 0, f"Loading {path.name}"
    with (
        open_text(path, encoding) as stream,
        progress_bar(name, unit=" lines", leave=False) as progress,
    ):
        while block := stream.read(2**20):
            block += stream.readline(MAX_LINE + 1)
            found = block.removesuffix("\n").split("\n")
            if "\0" in block or "\ufeff" in block or max(map(len, found)) > MAX_LINE:
                found = [_checked(path, n, line) for n, line in enumerate(found, len(lines) + 1)]
            lines += map(distinct.setdefault, found, found)
            size += len(block)
            if size > MAX_CHARACTERS or len(lines) > MAX_LINES:
                raise CtxembError(
                    f"{path} holds over {MAX_CHARACTERS:,} characters or {MAX_LINES:,} lines. "
                    "Split it into several files in one folder."
                )
            progress.update(len(found))
    return lines


def list_files(path: Path) -> list[Path]:
    """The file itself, or every file below a folder that is not hidden, in a fixed order."""
    if path != STANDARD_INPUT and not path.exists():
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
