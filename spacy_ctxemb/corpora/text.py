"""Raw text as a stream of passages of bounded length."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, list_files, open_text
from .jsonl import has_jsonl_suffix, read_records

MAX_PASSAGE = 2000


def read_passages(paths: Iterable[Path], encoding: str = DEFAULT_ENCODING) -> Iterator[str]:
    """Each line of text in the files and folders, with its white space made single spaces.

    A JSONL record's text is its "text" field. Lines are cut, at a space where there is one,
    into pieces of at most `MAX_PASSAGE` characters.
    """
    for file in [file for path in paths for file in list_files(path)]:
        chunks = (_jsonl_lines if has_jsonl_suffix(file) else _text_chunks)(file, encoding)
        for piece in _bounded_pieces(chunks):
            if passage := " ".join(piece.split()):
                yield passage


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
        # JSON can hold half of a surrogate pair, which UTF-8 cannot.
        text = record.text.encode(errors="replace").decode()
        yield from (f"{part}\n" for part in text.splitlines())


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
