"""Records: the named fields of a JSON object, of a table's row, or of a Python object."""

import json
import re
import warnings
from ast import literal_eval
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import UnionType
from typing import Any, TypeGuard

from ...errors import CtxembError
from ...io.tables import plain_name
from ..origin import Origin
from .field_names import CLUSTER_FIELDS, PAIR_NAMES, TEXT_NAMES, TOKEN_NAMES

_WRAPPERS = ("annotations", "examples", "commonexamples", "records", "data")
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY_ITEM = re.compile(rf"{_STRING}|-?\d+(?:\.\d*)?")
_NUMPY_LIST = re.compile(rf"\[\s*(?:{_NUMPY_ITEM.pattern})(?:\s+(?:{_NUMPY_ITEM.pattern}))+\s*\]")

# `array([1], dtype=int32)` without these parts is `([1])`. Strings match too, so that they stay.
_ARRAY_PARTS = re.compile(rf"({_STRING})|\barray(?=\()|,\s*dtype=[^)]*")


class Record:
    """One item of the data.

    fields: its values, by their names in lower case. names: those names as they were written.
    """

    def __init__(self, origin: Origin, values: Mapping[Any, Any]) -> None:
        self.origin = origin
        self.names = list(map(str, values))
        self.fields = {str(name).strip().lower(): value for name, value in values.items()}

    @property
    def text(self) -> str:
        """The text under its usual name. Older doccano exports call it "data"."""
        return self.string("text", "data", "sentence")

    def get(self, name: str | None) -> Any:
        """The value of a field, or None."""
        return self.fields.get(name or "")

    def string(self, *names: str) -> str:
        """As `first_of`, where that must be a string."""
        if not isinstance(text := self.first_of(*names), str):
            raise self.error(f'the record has no string under "{names[0]}".')
        return text

    def error(self, cause: str) -> CtxembError:
        """An error that names its place."""
        return self.origin.error(cause)

    def first_of(self, *names: str) -> Any:
        """The value of the first of these fields that has one."""
        return next((self.fields[n] for n in names if self.fields.get(n) is not None), None)


def make_record(origin: Origin, item: Any) -> Record:
    """A record from a mapping, or from one of the tuples that stand for one.

    Those are a text with its annotations or its label, two texts with their label, words with
    their tags, and tagged words.
    """
    match item:
        case Mapping():
            return Record(origin, item)
        case [str(text), Mapping() as annotations]:
            return Record(origin, {"text": text, **annotations})
        case [str(text), label]:
            return Record(origin, {"text": text, "label": label})
        case [str(first), str(second), label]:
            return Record(origin, {"first": first, "second": second, "label": label})
        case [[*words], Mapping() as annotations]:
            return Record(origin, {"tokens": words, **annotations})
        case [*pairs] if pairs and _are_tagged_words(pairs):
            return Record(origin, {"tokens": [p[0] for p in pairs], "tags": [p[1] for p in pairs]})
        case [[*words], [*tags]]:
            return Record(origin, {"tokens": words, "tags": tags})
    raise origin.error(f'a record is like {{"text": "...", "label": ...}}, not {item!r:.60}.')


def _are_tagged_words(items: Sequence[Any]) -> bool:
    """Two lists of two could be either form. Then tuples mean tagged words, as NLTK has them."""
    kind = tuple if len(items) == 2 else list | tuple
    return all(isinstance(item, kind) and len(item) == 2 for item in items)


def unwrap(value: Any, depth: int = 3) -> Sequence[Any]:
    """The items of a JSON document: a list, an object around one, or an object of columns."""
    if isinstance(value, list | tuple):
        return [value] if value and isinstance(value[0], str) else value
    if not isinstance(value, Mapping) or not value:
        return [value]
    fields = {plain_name(str(name)): each for name, each in value.items()}
    is_task = isinstance(fields.get("data"), Mapping) or isinstance(fields.get("task"), Mapping)
    if is_task and fields.keys() & {"annotations", "completions", "predictions", "result"}:
        return [value]
    for name in (*TEXT_NAMES, *TOKEN_NAMES):
        found = fields.get(name)
        is_words = name in TOKEN_NAMES and isinstance(found, list) and not _holds_items(found)
        if is_words or isinstance(found, str):
            return [value]
    columns = [list(c.values()) if isinstance(c, Mapping) else c for c in value.values()]
    are_even = all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns)
    has_texts = fields.keys() & {*TEXT_NAMES, *TOKEN_NAMES} - {"data"}
    has_pairs = any(map(set(fields).issuperset, PAIR_NAMES))
    if are_even and len(columns) > 1 and (has_texts or has_pairs):
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    if fields.keys() & {*map(plain_name, CLUSTER_FIELDS), "tokenizedtext", "annotutt"}:
        return [value]  # Its lists are the annotation of one document.
    inner = [each for each in value.values() if _holds_items(each)]
    inner = [fields[name] for name in _WRAPPERS if _holds_items(fields.get(name))] or inner
    if len(inner) == 1:
        return list(inner[0])
    if len(value) == 1 and depth and isinstance(only := next(iter(value.values())), Mapping):
        return unwrap(only, depth - 1)
    return [value]


def _holds_items(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(v, Mapping | list | tuple) for v in value)


def is_list_of(value: Any, kind: type | UnionType) -> TypeGuard[list[Any]]:
    """Whether a value is a list, and all of its items are of that type."""
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def decoded(value: Any) -> Any:
    """The list or dict that a cell spells out as JSON, Python or NumPy would. Others stay."""
    if not isinstance(value, str) or (cell := value.strip())[:1] not in ("[", "(", "{"):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy leaves out the commas, and Python would then join the strings into one.
    source = f"[{','.join(_NUMPY_ITEM.findall(cell))}]" if _NUMPY_LIST.fullmatch(cell) else cell
    found = parse_literal(_ARRAY_PARTS.sub(r"\1", source) if "array(" in source else source)
    if isinstance(found, list | tuple | set):
        return list(found)
    return found if isinstance(found, dict) else value


def parse_literal(source: str) -> Any:
    """The value of a Python literal, or None if it is not one. No code is run."""
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return literal_eval(source)
    return None


def feature_classes(features: Any) -> dict[str, list[str]]:
    """For each column of numbered classes, their names, from Hugging Face's `features`."""
    found = {}
    for column, feature in features.items() if isinstance(features, Mapping) else ():
        while isinstance(feature, list) or (isinstance(feature, Mapping) and "feature" in feature):
            feature = next(iter(feature), None) if isinstance(feature, list) else feature["feature"]
        if isinstance(feature, Mapping) and isinstance(feature.get("names"), list):
            found[column] = list(map(str, feature["names"]))
    return found


def with_class_names(record: Record, names: Mapping[str, Sequence[str]]) -> Record:
    """Put names in place of a record's class numbers. A negative number means no label."""

    def named(value: Any, classes: Sequence[str]) -> Any:
        if isinstance(value, list):
            return [named(each, classes) for each in value]
        if not isinstance(value, int):
            return value
        if value >= len(classes):
            raise record.error(f"class {value}, where {len(classes)} classes have names.")
        return classes[value] if value >= 0 else None

    for column, classes in names.items():
        if (key := column.lower()) in record.fields:
            record.fields[key] = named(record.fields[key], classes)
    return record
