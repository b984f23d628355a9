"""Raw text, such as a language model learns from, as a stream of passages of bounded length."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, is_pipe, list_files, open_text
from ..io.tables import find_separator, split_lines
from ..text.accents import composed
from ..text.tags import split_tag
from .sources.json_files import has_jsonl_suffix, read_records
from .tables.conllu_columns import MISC, TOKEN_NUMBER

MAX_PASSAGE = 2000
# JSON and Python can hold half of a surrogate pair, which no file can.
_HALF_PAIR = re.compile("[\ud800-\udfff]")


def read_passages(paths: Iterable[Path], encoding: str = DEFAULT_ENCODING) -> Iterator[str]:
    """Each line of text in the files and folders, with its white space made single spaces.

    Accents are composed, as the layers will read them. A JSONL record's text is its "text" field.
    Lines are cut, at a space where there is one, into pieces of at most `MAX_PASSAGE` characters.
    A column file is refused.
    """
    files = [file for path in paths for file in list_files(path)]
    for file in files:
        check_is_prose(file, encoding)
    for file in files:
        chunks = (_jsonl_lines if has_jsonl_suffix(file) else _text_chunks)(file, encoding)
        yield from _passages(chunks)


def cut_passages(text: str) -> Iterator[str]:
    """The passages of a text in memory, as if it were one line of a file."""
    return _passages([_HALF_PAIR.sub("?", text)])


def _passages(chunks: Iterable[str]) -> Iterator[str]:
    return filter(None, (" ".join(composed(piece).split()) for piece in _bounded_pieces(chunks)))


def check_is_prose(file: Path, encoding: str) -> None:
    """Refuse a column file, whose tags a language model would learn as if they were words."""
    if is_pipe(file) or has_jsonl_suffix(file):
        return
    advice = "Raw text is needed here, with a sentence or a paragraph in each line."
    if file.suffix.lower() in (".spacy", ".parquet", ".xlsx"):
        raise CtxembError(f"{file} is not a text file. {advice}")
    with open_text(file, encoding) as stream:
        lines = stream.read(20_000).split("\n")[:1000]
    if _is_column_file(file, lines):
        raise CtxembError(
            f"{file} is a column file, with a token and its tags in each line. {advice}"
        )


def _is_column_file(file: Path, lines: list[str]) -> bool:
    """Whether the lines have one number of fields, and one field is a number or a tag."""
    lines = [line for line in lines if line.strip() and line[0] != "#"]
    rows = split_lines(file, lines, find_separator(lines, is_table=False)).rows
    if len(rows) < 3:
        return False
    width, count = Counter(map(len, rows)).most_common(1)[0]
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    has_prose = any(2 * sum(" " in cell for cell in column) > count for column in columns)
    if width < 2 or count < 0.9 * len(rows) or has_prose:
        return False
    is_conllu = width > MISC and all(map(TOKEN_NUMBER.fullmatch, columns[0]))
    has_span_tags = any(all(map(split_tag, column)) and "O" in column for column in columns)
    # Parts of speech are in capitals, where the words are not.
    are_capitals = "".join(columns[-1]).isupper() and not "".join(columns[0]).isupper()
    has_tags = count >= 20 and are_capitals and 2 * sum(map(str.isupper, columns[-1])) > count
    return is_conllu or has_span_tags or has_tags


def _text_chunks(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as stream:
        number = 1
        while chunk := stream.readline(MAX_PASSAGE):
            if "\0" in chunk:
                cause = "a NUL character: this is a binary file, or it needs --encoding utf-16."
                raise CtxembError.at(path, number, cause)
            number += chunk.endswith("\n")
            yield chunk


def _jsonl_lines(path: Path, encoding: str) -> Iterator[str]:
    for record in read_records(path, encoding):
        yield from (f"{part}\n" for part in _HALF_PAIR.sub("?", record.text).splitlines())


def _bounded_pieces(chunks: Iterable[str]) -> Iterator[str]:
    """A chunk that does not end in a newline goes on in the next."""
    rest = ""
    for chunk in chunks:
        text, start = rest + chunk, 0
        while len(text) - start > MAX_PASSAGE:
            space = text.rfind(" ", start + 1, start + MAX_PASSAGE)
            cut = space if space > 0 else start + MAX_PASSAGE
            yield text[start:cut]
            start = cut
        rest = text[start:]
        if rest.endswith("\n"):
            yield rest
            rest = ""
    yield rest
