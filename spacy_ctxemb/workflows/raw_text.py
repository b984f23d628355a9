"""Text without labels, as `distill` and `train` take it: strings, files, or `annotate`'s output."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, cast

from ..corpora.sources.json_files import has_jsonl_suffix
from ..corpora.text import cut_passages, read_passages
from ..errors import CtxembError
from ..io.files import is_pipe, list_files, read_lines
from ..io.tables import has_suffix

Texts = str | PathLike[str] | Iterable[str | PathLike[str]]

# A mistyped file name must give an error, and not be labelled as if it were the text.
_FILE_NAME = re.compile(r"(?!\w+://)\S+\.(txt|jsonl|spacy|gz|xz|bz2|zst)")


@dataclass
class RawText:
    """The sources of text for one run.

    given: the files and folders as the user named them.
    plain: their files of raw text. annotated: those that the teacher has labelled already.
    strings: the texts that were given in memory.
    """

    given: list[Path] = field(default_factory=list)
    plain: list[Path] = field(default_factory=list)
    annotated: list[Path] = field(default_factory=list)
    strings: Iterable[Any] = ()

    @classmethod
    def of(cls, texts: Texts) -> "RawText":
        """A string alone is a path. In a list, strings are paths if the first one names a file."""
        items = iter([texts] if isinstance(texts, str | PathLike) else texts)
        first = next(items, "")
        if not (isinstance(texts, str) or _is_path(first)):
            is_stream = items is texts
            return cls(strings=chain([first], items) if is_stream else cast(Iterable[Any], texts))
        found = cls(given=list(map(Path, chain([first], items))))
        for path in found.given:
            for file in list_files(path):
                if _is_annotated(file):
                    found.annotated.append(file)
                elif not (file.name.endswith(".errors.txt") and path.is_dir()):
                    check_is_no_table(file)
                    found.plain.append(file)
        return found

    def passages(self, encoding: str) -> Iterator[str]:
        """The texts that the teacher has yet to label. A long one comes in several parts."""
        yield from read_passages(self.plain, encoding)
        for number, text in enumerate(self.strings, start=1):
            if not isinstance(text, str):
                raise CtxembError(f"Text {number} is of type {type(text).__name__}, not a string.")
            yield from cut_passages(text)

    def characters(self, encoding: str) -> int | None:
        """The length of the passages, or None for a stream that can be read only once.

        Reading the text an extra time also finds its faults before any work is spent on it.
        """
        if isinstance(self.strings, Iterator) or any(map(is_pipe, self.plain)):
            return None
        return sum(len(passage) + 1 for passage in self.passages(encoding))


def check_is_no_table(file: Path) -> None:
    """Read line by line, a table would give whole rows where texts are expected."""
    if has_suffix(file, ".csv", ".tsv") and not has_jsonl_suffix(file):
        raise CtxembError(
            f"{file} is a table, not raw text. Save one text in each line of a .txt file, or as "
            'the "text" of each record in a .jsonl file. From Python, pass the column itself.'
        )


def _is_path(item: object) -> bool:
    if isinstance(item, str):
        # A name that is too long for the system raises an error instead of not existing.
        is_name = 0 < len(item.encode(errors="replace")) < 255 and "\0" not in item
        exists = is_name and (Path(item).exists() if "/" in item else Path(item).is_file())
        return exists or _FILE_NAME.fullmatch(item) is not None
    return isinstance(item, PathLike)


def _is_annotated(file: Path) -> bool:
    if file.suffix != ".jsonl":
        return file.suffix == ".spacy"
    try:
        record = json.loads(next(read_lines(file), (0, ""))[1])
    except ValueError:
        return False
    return isinstance(record, dict) and {"text", "tokens", "source", "meta"} <= record.keys()
