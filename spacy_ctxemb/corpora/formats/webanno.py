"""WebAnno TSV 3, which WebAnno and INCEpTION export.

The header declares layers and their features, and each feature has a column. A cell holds `_` for
no annotation, `*` for one without a value, and `PER[1]|LOC[2]` for several. The number joins the
tokens of one span.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ...io.tables import Row, plain_name
from ..annotations import CHUNKS
from ..entries import Entry, Mark
from ..sources.field_names import listing
from ..sources.source import Source

_TOKEN = re.compile(r"(\d+)-\d+(\.\d+)?\t(\d{1,9})-(\d{1,9})\t[^\t]")
_STACKED = re.compile(r"(?:\\.|[^|\\])+")
_NUMBERED = re.compile(r"((?:\\.|[^\\])*?)(?:\[(\d+)\])?")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}
_GRAMMAR = ("POS", "Lemma", "Stem", "MorphologicalFeatures", "Token", "SurfaceForm", "PdfPage")


class _Feature(NamedTuple):
    """column: counted from 0. is_span: false for relations, chains and links between spans."""

    column: int
    layer: str
    name: str
    is_span: bool

    def __str__(self) -> str:
        return f"{self.layer}.{self.name}" if self.name else self.layer


def recognises(source: Source) -> bool:
    """Whether the first line names the format."""
    first = next(iter(source.filled_head), "")
    return first.lstrip('"').startswith("#FORMAT=WebAnno TSV 3")


def read(source: Source) -> Iterator[Entry]:
    """An entry for each sentence, with the tool's tokens."""
    # INCEpTION exports each document as it was imported, beside the annotators' versions.
    if source.is_one_of_many and source.path.stem == "INITIAL_CAS":
        source.options.left_out("files named INITIAL_CAS")
        return
    lines, rows = source.lines(), []
    features = _features(lines)
    for number, line in enumerate(lines, start=1):
        if _TOKEN.match(line):
            rows.append(Row(number, (*line.rstrip().split("\t"), *["_"] * len(features))))
        elif line.strip() and line[0] != "#":
            raise source.origin(number).error("a row begins like `1-1<tab>0-4<tab>Mira`.")
    used = [f for f in features if any(row.fields[f.column] not in ("_", "") for row in rows)]
    valued = [f for f in used if any(label for r in rows for label, _ in _cell(r, f.column))]
    chosen = _choose(source, features, used, valued)
    source.reading = f"labels from {listing(map(str, chosen)) or 'no layer'}"
    for feature in {f.layer: f for f in used if f.layer not in {c.layer for c in chosen}}.values():
        count = sum(len(_cell(row, feature.column)) for row in rows)
        source.options.left_out(f"annotations of the layer {feature.layer}", count)
    sentences = [list(group) for _, group in groupby(rows, _sentence_number)]
    # A numbered span that several sentences share cannot be learned from one of them.
    owners: dict[tuple[int, str], set[str]] = {}
    for row, feature in ((row, feature) for row in rows for feature in chosen):
        for _, span in _cell(row, feature.column):
            owners.setdefault((feature.column, span), set()).add(_sentence_number(row))
    crossing = {key for key, found in owners.items() if key[1] and len(found) > 1}
    source.options.count("spans across sentences, which count as missing annotation", len(crossing))
    defaults = {feature.column: "" if feature in valued else feature.layer for feature in chosen}
    source.options.count("files without a span, read as having none", not set(chosen) & set(used))
    for sentence in sentences:
        entry = _entry(source, sentence, defaults, crossing)
        # A project's export has a folder such as `a.txt` for each document, with a file per user.
        if source.is_one_of_many and source.path.parent.suffix:
            entry.votes = (source.path.parent, _sentence_number(sentence[0]))
        yield entry


def _features(lines: Sequence[str]) -> list[_Feature]:
    features: list[_Feature] = []
    for line in (line.strip() for line in lines if line.startswith(("#T_SP=", "#T_CH=", "#T_RL="))):
        layer, *names = line[6:].split("|")
        for name in list(filter(None, names)) or [""]:
            is_span = line[3:5] == "SP" and "." not in name and not name.startswith("ROLE_")
            features.append(_Feature(len(features) + 3, layer.split(".")[-1], name, is_span))
    return features


def _choose(
    source: Source,
    features: Sequence[_Feature],
    used: Sequence[_Feature],
    valued: Sequence[_Feature],
) -> list[_Feature]:
    """The feature that holds the labels. Layers without values are labels themselves."""
    options = source.options
    if (column := options.column) is not None:
        found = [
            f
            for f in features
            if column == f.column + 1
            or plain_name(str(column)) in map(plain_name, (str(f), f.name, f.layer))
        ]
        # An export declares only the layers that its document uses.
        if not found and not source.is_one_of_many:
            names = listing(str(feature) for feature in features)
            raise source.error(f"--column {column} is none of its features: {names}.")
    elif options.wanted.is_token_tags:
        found = [f for f in valued if f.layer == "POS" and f.name == "PosValue"]
        found = found or [f for f in valued if f.layer == "POS"]
    else:
        found = [f for f in used if f.is_span and f.layer not in _GRAMMAR]
        usual = "Chunk" if source.wanted is CHUNKS else "NamedEntity"
        found = [f for f in found if f.layer == usual] or found
    named = [feature for feature in found if feature in valued and feature.name != "identifier"]
    if len(named) > 1:
        raise source.error(
            f"any of {listing(map(str, named))} could hold the labels. Choose one, "
            f"as with --column {named[0]}."
        )
    bare = {f.layer: f for f in found if f.layer not in {other.layer for other in valued}}
    return named or list(bare.values()) or found[:1]


def _sentence_number(row: Row) -> str:
    return row.fields[0].split("-")[0]


def _cell(row: Row, column: int) -> list[tuple[str, str]]:
    """The value and the number of each annotation in a cell. Either may be empty."""
    if (cell := row.fields[column]) == "_":
        return []
    found = filter(None, map(_NUMBERED.fullmatch, _STACKED.findall(cell)))
    return [("" if match[1] == "*" else _unescape(match[1]), match[2] or "") for match in found]


def _unescape(text: str) -> str:
    return re.sub(r"\\([\\\[\]|_;*tnr]|-(?=>))", lambda m: _ESCAPES.get(m[1], m[1]), text)


def _entry(
    source: Source, rows: Sequence[Row], defaults: dict[int, str], crossing: set[tuple[int, str]]
) -> Entry:
    """defaults: for each column that is read, the label of an annotation without a value."""
    words: list[str] = []
    text, token_start, token_end = "", 0, None
    marks: dict[object, Mark] = {}
    for row in rows:
        first, last = map(int, row.fields[1].split("-"))
        if "." not in row.fields[0]:
            if token_end is not None and first > token_end:
                text += " "
            words.append(_unescape(row.fields[2]))
            start, end, token_start, token_end = len(text), len(text) + len(words[-1]), first, last
            text += words[-1]
        elif words:  # A part of the token above. Its offsets count UTF-16 units.
            units = words[-1].encode("utf-16-le")
            before = units[: 2 * max(first - token_start, 0)].decode("utf-16-le", errors="ignore")
            start = len(text) - len(words[-1]) + len(before)
            end = min(start + len(_unescape(row.fields[2])), len(text))
        else:
            raise source.origin(row.line).error("a part of a token stands before the token.")
        for column, default in defaults.items():
            for label, span in _cell(row, column) if start < end else ():
                key = (column, span) if span else (column, row.line)
                label = "" if key in crossing else label.strip() or default
                earlier = marks.get(key, Mark(start, end, label))
                marks[key] = Mark(min(start, earlier.start), max(end, earlier.end), label)
    origin = source.origin(rows[0].line)._replace(first_line=1 if source.is_one_of_many else None)
    return Entry(
        origin, text, list(marks.values()), words=words, is_sentence=True, counts_utf16=False
    )
