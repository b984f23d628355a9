"""Docs from entries whose labels are on the whole text, and the cells that hold such labels."""

from collections.abc import Iterator, Sequence
from typing import Any

from spacy.language import Language

from ..errors import CtxembError, warn
from ..text.pairs import join_pair
from .agreement import merge_entries
from .entries import Entry, Located, parse_cats
from .options import ReadOptions, warn_of_like_labels
from .origin import Origin
from .records import decoded
from .tokens import tokenize

MAX_LABELS = 10_000
_SEPARATORS = "|;,#"


def category_docs(
    entries: Sequence[Entry], nlp: Language, options: ReadOptions
) -> Iterator[Located]:
    """A Doc for each text, with a value for every label of all the data."""
    path, entries = entries[0].origin.path, merge_entries(entries, options)
    absent = dict.fromkeys(sorted({label for entry in entries for label in entry.cats}), 0.0)
    _check_labels(path, entries, list(absent))
    is_multilabel = options.multilabel
    if is_multilabel is None:
        is_multilabel = any(sum(entry.cats.values()) > 1.5 for entry in entries)
    unlabelled = []
    for entry in entries:
        origin = entry.origin
        if not entry.text.strip():
            options.count("rows without text, which were left out")
        elif not entry.cats and not is_multilabel and absent and entry.may_be_unlabelled:
            unlabelled.append(origin)
        elif not entry.cats and not (is_multilabel and absent):
            raise origin.error("the label is missing. If a text may have none, pass --multilabel.")
        elif not is_multilabel and sum(entry.cats.values()) > 1.5:
            raise origin.error("several labels, against --no-multilabel.")
        else:
            doc = tokenize(nlp, entry.text, origin.path, origin.line, origin.unit)
            if (second := entry.second_text) is not None:
                doc = join_pair(doc, tokenize(nlp, second, origin.path, origin.line, origin.unit))
            doc.cats = (absent if entry.is_complete else {}) | entry.cats
            yield doc, origin
    if unlabelled:
        options.count("texts without a label, which were left out", len(unlabelled))
        warn(
            f"{unlabelled[0]}: {len(unlabelled):,} texts have no label, and are left out. If a "
            "text may have none, pass --multilabel."
        )


def _check_labels(path: str, entries: Sequence[Entry], labels: Sequence[str]) -> None:
    advice = "Is the right column read? Choose it with --column."
    if len(labels) > MAX_LABELS:
        raise CtxembError(
            f"{path} has {len(labels):,} labels, and {MAX_LABELS:,} are the most. {advice}"
        )
    has_prefixes = "O" in labels and any(label[:2] in ("B-", "I-") for label in labels)
    if has_prefixes and all(len(entry.text.split()) <= 1 for entry in entries):
        raise CtxembError(
            f"{path} has a tag for each token, and no labelled texts. Use --task ner, or a "
            "tagger's config."
        )
    if len(entries) >= 10 and len(labels) > (0.5 if len(entries) >= 20 else 0.8) * len(entries):
        warn(f"{path} has {len(labels):,} classes for {len(entries):,} texts. {advice}")
    warn_of_like_labels(path, labels)


def cats_of_values(values: Sequence[tuple[Origin, Any]]) -> list[dict[str, float]]:
    """The classes for each value of a field. Lists of 0 and 1 of one length are flags."""
    shapes = {
        len(value) if isinstance(value, list) and all(v in (0, 1) for v in value) else 0
        for _, value in values
    }
    if len(values) < 2 or len(shapes) > 1 or min(shapes) < 2:
        return [parse_cats(value, origin) for origin, value in values]
    warn(
        f"{values[0][0]}: {values[0][1]!r:.40} is read as a flag for each class, and the classes "
        "are named by their places, from 0. To name them otherwise, list the names."
    )
    return [{str(place): float(flag) for place, flag in enumerate(flags)} for _, flags in values]


def cats_of_cells(
    cells: Sequence[tuple[Origin, str]], multilabel: bool | None
) -> list[dict[str, float]]:
    """The classes for each cell of a column: one label, a list, or several with a separator."""
    distinct = {cell.strip() for _, cell in cells} - {""}
    parsed = {cell: decoded(cell) for cell in distinct}
    if multilabel is False:
        parsed = {cell: value if _has_one_label(value) else cell for cell, value in parsed.items()}
    elif all(cell[0] + cell[-1] == "[]" for cell in distinct):
        for cell in [cell for cell in distinct if isinstance(parsed[cell], str)]:
            parsed[cell] = _split(cell[1:-1], ",")
    else:
        plain = {cell for cell in distinct if isinstance(parsed[cell], str)}
        if separator := _find_separator(cells[0][0].path, plain, multilabel):
            parsed |= {cell: _split(cell, separator) for cell in plain}
    return cats_of_values([(origin, parsed.get(cell.strip())) for origin, cell in cells])


def _has_one_label(value: Any) -> bool:
    """Whether a cell's list or object gives one class, so that it is no label's own spelling."""
    return isinstance(value, dict) or (isinstance(value, list) and len(value) == 1)


def _split(cell: str, separator: str) -> list[str]:
    return list(filter(None, map(str.strip, cell.split(separator))))


def _find_separator(path: str, values: set[str], multilabel: bool | None) -> str | None:
    """Unasked, `a,b` is two labels only if one of them also occurs in other company."""
    for mark in _SEPARATORS:
        joined = [value for value in values if mark in value.strip(mark)]
        parts = [part.strip() for value in values for part in set(value.split(mark))]
        if joined and multilabel:
            return mark
        if joined and len(set(parts)) < len(parts):
            warn(
                f"{path}: {min(joined)!r} is read as several labels. If it is one, pass "
                "--no-multilabel (in a config, the reader's `multilabel = false`)."
            )
            return mark
    return None
