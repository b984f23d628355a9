"""Reading a word list: the patterns of spaCy's `entity_ruler`, or a table of names and labels."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import srsly
from spacy.matcher import Matcher
from spacy.tokens import Doc
from spacy.vocab import Vocab

from ..errors import CtxembError, warn
from ..text.accents import composed
from ..text.token_patterns import TokenPattern, counts_of, operator_of
from ..text.word_list import Pattern
from . import tables, typed_tables
from .files import DEFAULT_ENCODING, parse_json, read_all_lines, rereadable
from .tables import Row

# A file; or in memory `entity_ruler` patterns, (name, label) pairs, or the names by their labels.
Patterns = str | PathLike[str] | Iterable[Any]

_LABEL_HEADERS = ("label", "type", "entitytype", "tag", "category", "class")
_NAME_HEADERS = ("pattern", "name", "text", "term", "phrase", "word", "entity")
_MOST_LABELS, _MOST_COUNTED_TOKENS = 500, 1000
_EXAMPLE = '{"label": "CITY", "pattern": "New York"}'
# With fewer different values, counting them does not tell the labels from the names.
_LEAST_VALUES = 10
# A layer sees the words alone, both in training and when it reads a long Doc in pieces.
_ANNOTATIONS = re.compile(r"POS|TAG|MORPH|LEMMA|DEP|ENT_\w+|(IS_)?SENT_START|_")


def read_patterns(source: Patterns, encoding: str = DEFAULT_ENCODING) -> list[Pattern]:
    """The entries of a list. Patterns that need more than the words are left out."""
    if isinstance(source, str | PathLike):
        with rereadable(path := Path(source)):
            name, found = str(path), list(_read_file(path, encoding))
    else:
        name, found = "The word list", list(_read_memory(source, "The word list"))
    patterns = [each for each in found if not _needs_annotation(each)]
    if len(patterns) < len(found):
        warn(
            f"{name}: {len(found) - len(patterns):,} patterns are left out, since they need tags, "
            "lemmas or other annotation. A model's word list is matched on the words alone."
        )
    if not patterns:
        raise CtxembError(f"{name} has no entry that can be used.")
    if (count := len({each.label for each in patterns})) > _MOST_LABELS:
        raise CtxembError(
            f"{name} has {count:,} labels, and the limit is {_MOST_LABELS}. If those are names, "
            "give the table the header `name,label`."
        )
    return patterns


def _read_file(path: Path, encoding: str) -> Iterable[Pattern]:
    if typed_tables.is_workbook(path):
        rows, others = typed_tables.read_workbook(path, lambda row: _columns_in(row) is not None)
        if others:
            warn(f"{path}: one sheet is read as the word list, and {others} more are left out.")
        return _read_table(path, rows)
    lines = read_all_lines(path, encoding)
    first = next((line.strip() for line in lines if line.strip()), "")
    if tables.has_suffix(path, ".json", ".jsonl") or first.startswith('{"'):
        return _read_json(path, lines)
    # Names have spaces in them, so a space never separates the columns.
    separator = tables.find_separator(lines, is_table=True) or "\n"
    return _read_table(path, tables.split_lines(path, lines, separator))


def _read_json(path: Path, lines: list[str]) -> Iterator[Pattern]:
    """An entry in each line, or else one array of entries, or one object of labels and names."""
    filled = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    first = filled[0][1].strip() if filled else ""
    if len(filled) > 1 and first.startswith("{") and first.endswith("}"):
        for number, line in filled:
            yield _entry(parse_json(path, line, number), f"{path}, line {number}")
    elif filled:
        value = parse_json(path, "\n".join(lines))
        is_entry = isinstance(value, dict) and not _has_lists_of_names(value)
        if is_entry or not isinstance(value, dict | list):
            yield _entry(value, f"{path}, line {filled[0][0]}")
        else:
            yield from _read_memory(value, str(path))


def _has_lists_of_names(value: dict[str, Any]) -> bool:
    return "pattern" not in value and all(isinstance(names, list) for names in value.values())


def _read_memory(items: Any, name: str) -> Iterator[Pattern]:
    if isinstance(items, Mapping):
        items = [pair for key, value in items.items() for pair in _pairs_of(key, value)]
    elif hasattr(items, "itertuples"):  # A pandas frame, whose own iterator gives the columns.
        table = items.astype(object).where(items.notna(), "").astype(str).to_numpy().tolist()
        columns = list(map(str, items.columns))
        header = [columns] if _columns_in(columns) else []
        rows = [Row(number, tuple(row)) for number, row in enumerate(header + table, 1)]
        yield from _read_table(name, rows)
        return
    elif not isinstance(items, Iterable):
        raise CtxembError(f"{name} must be a file, a dict or a list, not {items!r:.60}.")
    for number, item in enumerate(items, start=1):
        yield _entry(item, f"{name}, entry {number}")


def _pairs_of(key: Any, value: Any) -> list[tuple[Any, Any]]:
    """A label leads to its names, or a name to its label."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [(name, key) for name in value]
    return [(key, value)]


def _entry(item: Any, place: str) -> Pattern:
    if isinstance(item, Pattern):
        return item
    if isinstance(item, Mapping):
        item = item.get("pattern"), item.get("label")
    pattern, label = item if isinstance(item, tuple | list) and len(item) == 2 else (None, None)
    has_pattern = pattern.strip() if isinstance(pattern, str) else isinstance(pattern, list)
    if not (isinstance(label, str) and label.strip() and has_pattern and pattern):
        raise CtxembError(f"{place}: an entry needs a label and a pattern, as in {_EXAMPLE}.")
    try:
        # This is how the list is saved. Half of a surrogate pair, or a set, cannot be.
        srsly.msgpack_dumps([label, pattern])
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise CtxembError(f"{place}: the entry is not plain text or JSON ({error}).") from error
    label = composed(label.strip())  # As the labels of the data are.
    return Pattern(label, pattern if isinstance(pattern, str) else _tokens(pattern, place))


def _tokens(pattern: list[Any], place: str) -> tuple[str, ...] | TokenPattern:
    """A pattern that only spells out words becomes a name, which is much faster to match."""
    if not all(isinstance(t, dict) and all(isinstance(key, str) for key in t) for t in pattern):
        raise CtxembError(f'{place}: each token of a pattern is an object, as in {{"LOWER": "a"}}.')
    items = [item for token in pattern for item in token.items()]
    words = [w for key, w in items if key.upper() in ("ORTH", "TEXT") and isinstance(w, str)]
    lowered = [w for key, w in items if key.upper() == "LOWER" and isinstance(w, str)]
    if all(len(token) == 1 for token in pattern):
        for spelled in (words, lowered):
            if len(spelled) == len(pattern):
                return tuple(spelled)
    if not _needs_annotation(Pattern("", pattern)):
        try:
            _try_out(pattern)
        except Exception as error:  # The matcher lets errors of many types through.
            cause = " ".join(str(error).split())[:200]
            raise CtxembError(f"{place}: spaCy cannot use this pattern. {cause}") from error
    return pattern


def _try_out(pattern: TokenPattern) -> None:
    """Some faults show only when a token is tested."""
    vocab = Vocab()
    for token in pattern:
        least, most = counts_of(operator_of(token))
        if not least <= (least if most is None else most) <= _MOST_COUNTED_TOKENS:
            raise ValueError(f"OP counts upwards, to at most {_MOST_COUNTED_TOKENS:,} tokens.")
        matcher = Matcher(vocab, validate=True)
        matcher.add("check", [[token]])
        matcher(Doc(vocab, words=["check"]))


def _needs_annotation(entry: Pattern) -> bool:
    if not isinstance(entry.pattern, list):
        return False
    return any(_ANNOTATIONS.fullmatch(key.upper()) for token in entry.pattern for key in token)


def _read_table(path: str | Path, table: Iterable[Row]) -> Iterator[Pattern]:
    rows = [row for row in table if any(row.fields)]
    for number, row in enumerate(rows[: tables.MOST_TITLE_ROWS]):
        # A real label, such as "class", comes again in later rows.
        if (columns := _columns_in(row.fields)) and not _recurs(rows, number, columns[1]):
            rows, width = rows[number + 1 :], len(row.fields)
            break
    else:
        rows = [row for row in rows if len(row.fields) == 2 or not row.fields[0].startswith("#")]
        columns, width = _find_columns([row.fields for row in rows if len(row.fields) == 2]), 2
    name, label = columns
    for row in rows:
        if not max(columns) < len(fields := row.fields) <= width:
            count = f"{len(fields)} fields" if len(fields) > 1 else "one field"
            cause = f"{count}, where a name and its label are needed, as in `Oslo,CITY`."
            raise CtxembError.at(path, row.line, cause)
        if not (fields[name].strip() and fields[label].strip()):
            raise CtxembError.at(path, row.line, "the name or its label is empty.")
        yield _entry((fields[name], fields[label]), f"{path}, line {row.line}")


def _columns_in(header: Sequence[str]) -> tuple[int, int] | None:
    """The columns of the names and of the labels, if this row is a header."""
    plain = [tables.plain_name(field.lstrip("#")) for field in header]
    label = next((plain.index(word) for word in _LABEL_HEADERS if word in plain), None)
    name = next((plain.index(word) for word in _NAME_HEADERS if word in plain), None)
    if label is None or (name is None and len(header) != 2):
        return None
    return 1 - label if name is None else name, label


def _recurs(rows: Sequence[Row], number: int, column: int) -> bool:
    value = rows[number].fields[column : column + 1]
    return any(row.fields[column : column + 1] == value for row in rows[number + 1 :])


def _find_columns(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Without a header, the labels are the column with fewer different values.

    In a very short list they are the column in capitals, and in a tie the second one.
    """
    first, second = ({row[column] for row in rows} for column in (0, 1))
    in_capitals = [all(map(str.isupper, values)) for values in (first, second)]
    if max(len(first), len(second)) < _LEAST_VALUES and sum(in_capitals) == 1:
        return (1, 0) if in_capitals[0] else (0, 1)
    return (1, 0) if len(first) < len(second) else (0, 1)
