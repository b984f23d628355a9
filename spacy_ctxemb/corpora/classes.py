"""Docs from entries whose labels are on the whole text, and the cells that hold such labels."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from spacy.language import Language
from spacy.pipeline import TextCategorizer
from spacy.tokens import Doc

from ..errors import CtxembError
from ..text.pairs import join_pair
from .entries import Entry, Located, parse_cats
from .options import ReadOptions
from .origin import Origin, tokenize
from .sources.field_names import listing
from .sources.records import decoded
from .spans.votes import merge_entries

MAX_LABELS = 10_000
# Up to this many labels, a value for each takes less memory than a short Doc does.
MOST_LISTED_LABELS = 100
_SEPARATORS = "|;,#"
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_WHOLE = re.compile(r"[-+]?\d+([.,]0*)?")
_MAY_HAVE_NONE = "If a text may have none, pass --multilabel."


def category_docs(
    entries: Sequence[Entry], nlp: Language, options: ReadOptions
) -> Iterator[Located]:
    """A Doc for each text or pair."""
    for entry, cats in with_all_classes(merge_entries(entries, options), options):
        doc = entry.make_doc(nlp)
        if (second := entry.second_text) is not None:
            doc = join_pair(doc, tokenize(nlp, second, entry.origin))
        doc.cats = cats
        yield doc, entry.origin


def with_all_classes(
    entries: Sequence[Entry], options: ReadOptions
) -> Iterator[tuple[Entry, dict[str, float]]]:
    """Each entry that can be learned from, with a value for every label of all the data."""
    absent = dict.fromkeys(sorted({label for entry in entries for label in entry.cats}), 0.0)
    _check_labels(entries, list(absent), options)
    is_multilabel = options.multilabel
    if is_multilabel is None:
        is_multilabel = any(sum(entry.cats.values()) > 1.5 for entry in entries)
    is_intent = options.wanted.has_slots
    advice = "Each text needs one intent." if is_intent else _MAY_HAVE_NONE
    for entry in entries:
        origin, count = entry.origin, sum(entry.cats.values())
        is_unlabelled = not (count if is_intent else entry.cats)
        if not entry.text.strip():
            options.left_out("rows without text")
        elif is_unlabelled and not is_multilabel and absent and entry.may_be_unlabelled:
            options.report("texts without a label, which were left out", origin, advice)
        elif is_unlabelled and not (is_multilabel and absent):
            raise origin.error(f"the label is missing. {advice}")
        elif not is_multilabel and count > 1.5:
            raise origin.error(f"several labels. {advice if is_intent else 'Pass --multilabel.'}")
        else:
            yield entry, (absent if entry.is_complete or is_intent else {}) | entry.cats


def _check_labels(entries: Sequence[Entry], labels: Sequence[str], options: ReadOptions) -> None:
    path, advice = entries[0].origin.path, "Is the right column read? Choose it with --column."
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
    if options.summary.has_declared_labels:
        return
    if all(map(is_number, labels)) and not all(map(_WHOLE.fullmatch, labels)):
        options.doubt(
            path,
            f"graded scores, such as {listing(labels, 4)}, are no classes. Group them into a few "
            "classes, or choose other labels with --column.",
        )
    elif len(entries) >= 10 and len(labels) > (0.5 if len(entries) >= 20 else 0.8) * len(entries):
        # With one example for each class, the labels are still no numbers and no sentences.
        are_names = all(len(label.split()) < 5 and not re.search(r"\d", label) for label in labels)
        if options.column is None and not are_names:
            options.doubt(path, f"{len(labels):,} classes for {len(entries):,} texts. {advice}")


def is_number(value: str) -> bool:
    """Whether a cell holds a number, as a spreadsheet of any country writes it."""
    return _NUMBER.fullmatch(value.strip()) is not None


def cats_of_values(values: Sequence[tuple[Origin, Any]]) -> list[dict[str, float]]:
    """The classes for each value of a field. Lists of 0 and 1 are flags, named by place."""
    shapes = {
        len(value) if isinstance(value, list) and all(v in (0, 1) for v in value) else 0
        for _, value in values
    }
    if len(values) < 2 or len(shapes) > 1 or min(shapes) < 2:
        return [parse_cats(value, origin) for origin, value in values]
    return [{str(place): float(flag) for place, flag in enumerate(flags)} for _, flags in values]


def cats_of_cells(
    cells: Sequence[tuple[Origin, str]], multilabel: bool | None, column: str = ""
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
        if separator := _find_separator(cells[0][0].path, plain, multilabel, column):
            parsed |= {cell: _split(cell, separator) for cell in plain}
    return cats_of_values([(origin, parsed.get(cell.strip())) for origin, cell in cells])


def _has_one_label(value: Any) -> bool:
    """Whether a cell's list or object gives one class, so that it is no label's own spelling."""
    return isinstance(value, dict) or (isinstance(value, list) and len(value) == 1)


def _split(cell: str, separator: str) -> list[str]:
    return list(filter(None, map(str.strip, cell.split(separator))))


def _find_separator(
    path: str, values: set[str], multilabel: bool | None, column: str
) -> str | None:
    """Unasked, `a,b` is one label if its parts occur nowhere else, and two if most stand alone."""
    is_plural = re.search(r"[^su]s$", column.lower())
    for mark in _SEPARATORS:
        if not (joined := [value for value in values if mark in value.strip(mark)]):
            continue
        counts = Counter(part for value in values for part in set(_split(value, mark)))
        parts = {part for value in joined for part in _split(value, mark)}
        recur = any(counts[part] > 1 for part in parts)
        if multilabel or (recur and (is_plural or 2 * len(parts & values) > len(parts))):
            return mark
        if recur and not all(map(is_number, values)):
            raise CtxembError(
                f"{path}: {min(joined)!r:.80} could be one label, or several. Pass --no-multilabel "
                "or --multilabel (in a config, the reader's `multilabel`)."
            )
    return None


def check_first_row(labels: Sequence[str], origin: Origin, options: ReadOptions) -> None:
    """Any word can be a label, so a header of unknown names would pass for the first example."""
    counts = Counter(labels[1:])
    if labels[0] in counts or not labels[0].strip() or not counts:
        return
    is_unlike = all(_shape(label) != _shape(labels[0]) for label in counts)
    is_alone = len(counts) > 1 and min(counts.values()) > 1
    if is_alone or (is_unlike and len(labels) > 3 * len(counts)):
        options.doubt(
            origin,
            f"this row could be a header or an example, as no other has the label {labels[0]!r:.60}"
            ". If it is a header, pass that name as --column, or remove the row.",
        )


def _shape(label: str) -> tuple[bool, ...]:
    return label == label.lower(), label == label.upper(), " " in label, is_number(label)


def has_exclusive_classes(nlp: Language) -> bool:
    """Whether a pipeline has classifiers, and each of them reads a missing label as 0."""
    pipes = [pipe for _, pipe in nlp.components if isinstance(pipe, TextCategorizer)]
    return bool(pipes) and not any(pipe.support_missing_values for pipe in pipes)


def drop_zero_cats(docs: Iterable[Doc]) -> Iterator[Doc]:
    """Remove the zeros from the `cats` of Docs that list very many exclusive classes.

    The first Doc keeps them, so that a classifier still finds every label, and in their order.
    """
    for number, doc in enumerate(docs):
        if number and len(doc.cats) > MOST_LISTED_LABELS:
            doc.cats = {label: value for label, value in doc.cats.items() if value}
        yield doc
