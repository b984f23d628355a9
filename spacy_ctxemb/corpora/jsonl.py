"""The records of a JSONL file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import CtxembError
from ..io.files import read_lines

_SUFFIXES = {".jsonl", ".ndjson", ".json"}


@dataclass(frozen=True)
class JsonRecord:
    """fields: by their names in lower case."""

    path: Path
    line: int
    fields: dict[str, Any]

    def first_of(self, *names: str) -> Any:
        return next((self.fields[n] for n in names if self.fields.get(n) is not None), None)

    @property
    def text(self) -> str:
        """Older doccano exports call it "data"."""
        if not isinstance(text := self.first_of("text", "data", "sentence"), str):
            raise self.error('the record has no string under "text".')
        return text

    @property
    def answer(self) -> str:
        """Prodigy's "accept", "reject" or "ignore"."""
        return str(self.fields.get("answer") or "accept").lower()

    def error(self, cause: str) -> CtxembError:
        return CtxembError.at(self.path, self.line, cause)


def has_jsonl_suffix(path: Path) -> bool:
    return bool(_SUFFIXES.intersection(suffix.lower() for suffix in path.suffixes))


def is_jsonl(path: Path, encoding: str) -> bool:
    """By its name, or else by its first line."""
    first = next((line.strip() for _, line in read_lines(path, encoding) if line.strip()), "")
    return has_jsonl_suffix(path) or (first.startswith('{"') and first.endswith("}"))


def parse_record(path: Path, number: int, line: str) -> JsonRecord:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = f"not valid JSON ({getattr(error, 'msg', 'too deep or too large')})."
        raise CtxembError.at(path, number, f"{cause} Each line must be one record.") from error
    if not isinstance(value, dict):
        raise CtxembError.at(path, number, 'each line must be one record, like {"text": "..."}.')
    return JsonRecord(path, number, {key.strip().lower(): item for key, item in value.items()})


def read_records(path: Path, encoding: str) -> Iterator[JsonRecord]:
    for number, line in read_lines(path, encoding):
        if line.strip():
            yield parse_record(path, number, line)
