"""Labelled texts, from tables, JSONL and `label text` lines, as Docs with categories."""

import re
from ast import literal_eval
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ..errors import CtxembError, warn
from ..io.files import read_all_lines
from .jsonl import JsonRecord, is_jsonl, read_records
from .options import ReadOptions, warn_of_like_labels
from .origin import Origin
from .tables import Cell, read_table
from .tokens import check_label, tokenize

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
MAX_LABELS = 10_000
_SEPARATORS = "|;,#"


@dataclass(frozen=True)
class _Text:
    """is_complete: the labels that `cats` leaves out do not apply. Otherwise they are unknown."""

    path: Path
    line: int
    text: str
    cats: dict[str, float]
    is_complete: bool = True


def read_categories(
    files: Sequence[Path], nlp: Language, options: ReadOptions
) -> Iterator[tuple[Doc, Origin]]:
    """Each Doc has a value for every label of all the files."""
    texts = _from_folders(files, options) or [
        t for path in files for t in _read_file(path, options)
    ]
    absent = dict.fromkeys(sorted({label for text in texts for label in text.cats}), 0.0)
    if len(absent) > MAX_LABELS:
        raise CtxembError(
            f"{files[0]} has {len(absent):,} labels, and {MAX_LABELS:,} are the most. Is the "
            "right column read? Choose it with --column."
        )
    _refuse_token_tags(files[0], texts)
    warn_of_like_labels(files[0], absent)
    is_multilabel = options.multilabel
    if is_multilabel is None:
        is_multilabel = any(sum(text.cats.values()) > 1.5 for text in texts)
    for text in texts:
        if not text.text.strip():
            options.counts["rows without text, which were left out"] += 1
            continue
        if not text.cats and not (is_multilabel and absent):
            cause = "the label is missing. If a text may have none, pass --multilabel."
            raise CtxembError.at(text.path, text.line, cause)
        if not is_multilabel and sum(text.cats.values()) > 1.5:
            raise CtxembError.at(text.path, text.line, "several labels, against --no-multilabel.")
        doc = tokenize(nlp, text.text, text.path, text.line)
        doc.cats = (absent if text.is_complete else {}) | text.cats
        yield doc, Origin(str(text.path), text.line)


def _refuse_token_tags(path: Path, texts: Sequence[_Text]) -> None:
    labels = {label for text in texts for label in text.cats}
    are_words = all(len(text.text.split()) <= 1 for text in texts)
    if are_words and "O" in labels and any(label[:2] in ("B-", "I-") for label in labels):
        raise CtxembError(
            f"{path} has a tag for each token, and no labelled texts. Use --task ner, or a "
            "tagger's config."
        )


def _from_folders(files: Sequence[Path], options: ReadOptions) -> list[_Text]:
    """A folder for each class, with a file for each text. Nothing, if the files are otherwise."""
    folders = {path.parent for path in files}
    if not 2 <= len(folders) <= len(files) / 2 or any(p.suffix.lower() != ".txt" for p in files):
        return []
    texts = ["\n".join(read_all_lines(path, options.encoding)).strip() for path in files]
    openers = ["".join(line.split()[:1]) for text in texts for line in text.splitlines() if line]
    if len(set(openers)) <= len(folders):  # Each line begins with its label.
        return []
    warn(f"{files[0].parents[1]}: each file is read as one text, and its folder as its label.")
    return [_Text(p, 1, text, {p.parent.name: 1.0}) for p, text in zip(files, texts, strict=True)]


def _read_file(path: Path, options: ReadOptions) -> list[_Text]:
    if is_jsonl(path, options.encoding):
        texts = _from_records(list(read_records(path, options.encoding)), options)
    else:
        lines = [f"{line}\n" for line in read_all_lines(path, options.encoding)]
        if _FASTTEXT_LABEL.search(next((line for line in lines if line.strip()), "")):
            texts = _from_fasttext(path, lines)
        else:
            cells = read_table(path, lines, options.column)
            cells = _label_first(path, lines, options.column) if cells is None else cells
            texts = _from_cells(path, cells, options.multilabel)
    if not any(text.text.strip() for text in texts):
        raise CtxembError(f"{path} is empty: it holds no labelled text.")
    return texts


def _from_fasttext(path: Path, lines: Sequence[str]) -> list[_Text]:
    return [
        _Text(
            path,
            number,
            _FASTTEXT_LABEL.sub("", line).strip(),
            dict.fromkeys(_FASTTEXT_LABEL.findall(line), 1.0),
        )
        for number, line in enumerate(lines, start=1)
        if line.strip()
    ]


def _label_first(path: Path, lines: Sequence[str], level: int | None) -> list[Cell]:
    """level: the part of a label such as `HUM:ind`, counted from 1."""
    cells = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        label, *text = line.strip().split(maxsplit=1)
        if not text:
            raise CtxembError.at(path, number, "one word, where a label and a text are needed.")
        if level is not None and not 1 <= level <= label.count(":") + 1:
            raise CtxembError.at(path, number, f"the label {label!r} has no part {level}.")
        cells.append(Cell(number, text[0], label.split(":")[level - 1] if level else label))
    labels = {str(cell.label) for cell in cells}
    if len(cells) >= 20 and len(labels) > len(cells) / 2:
        raise CtxembError(
            f"{path}: most lines begin with a word of their own, so that is no label. Each line "
            "must be `label text`, or the file a table whose header names text and label."
        )
    if labels and all(":" in label for label in labels):
        warn(f"{path}: labels such as {min(labels)} are kept whole. --column 1 takes one part.")
    return cells


def _from_cells(path: Path, cells: Sequence[Cell], multilabel: bool | None) -> list[_Text]:
    values = {cell.label.strip() for cell in cells if isinstance(cell.label, str)}
    separator = None if multilabel is False else _find_separator(path, values, multilabel)

    def cats(cell: Cell) -> dict[str, float]:
        if not isinstance(cell.label, str):
            return {label: float(value) for label, value in cell.label.items()}
        value = cell.label.strip()
        if multilabel is not False and (listed := _as_list(value)) is not None:
            return _listed_cats(listed, path, cell.line)
        labels = value.split(separator) if separator else [value]
        return dict.fromkeys(filter(None, map(str.strip, labels)), 1.0)

    return [_Text(path, cell.line, cell.text, cats(cell)) for cell in cells]


def _as_list(value: str) -> list[Any] | None:
    """A list as pandas writes it into a cell."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if value[:1] in ("[", "(", "{") and isinstance(
            items := literal_eval(value), list | tuple | set
        ):
            return list(items)
    return None


def _listed_cats(labels: list[Any], path: Path, line: int) -> dict[str, float]:
    if not all(isinstance(label, str | int | float) for label in labels):
        raise CtxembError.at(
            path, line, "a label is a string or a number. For spans, use --task ner."
        )
    if len(labels) > len(set(labels)) and set(labels) <= {0, 1}:
        raise CtxembError.at(
            path, line, "a list of 0 and 1 does not name its labels. List the names."
        )
    return {check_label(str(label), path, line): 1.0 for label in labels}


def _find_separator(path: Path, values: set[str], multilabel: bool | None) -> str | None:
    """Unasked, `a,b` is two labels only if one of them also occurs in other company."""
    for mark in _SEPARATORS:
        joined = [
            value for value in values if mark in value.strip(mark) and _as_list(value) is None
        ]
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


def _from_records(records: Sequence[JsonRecord], options: ReadOptions) -> list[_Text]:
    """Prodigy asks either for a choice, under "accept", or for a yes or no to one "label"."""
    questions = [r for r in records if "answer" in r.fields and "options" not in r.fields]
    is_binary = any(record.answer == "reject" for record in questions)
    texts: list[_Text] = []
    asked: dict[str, _Text] = {}
    for record in records:
        names = ("accept", "cats", "labels", "label", "categories", "category", "class")
        cats = _cats_of(record, record.first_of(*names))
        is_question = is_binary and isinstance(record.fields.get("label"), str)
        if is_question and record.answer == "reject":
            cats = dict.fromkeys(cats, 0.0)
        elif record.answer != "accept":
            options.counts["records that were rejected or ignored"] += 1
            continue
        text = _Text(record.path, record.line, record.text, cats, not is_question)
        if "answer" in record.fields and asked.setdefault(text.text, text) is not text:
            asked[text.text].cats.update(cats)  # Prodigy asks about a text once for each label.
        else:
            texts.append(text)
    return texts


def _cats_of(record: JsonRecord, value: Any) -> dict[str, float]:
    if value in (None, ""):
        return {}
    if not isinstance(value, dict):
        return _listed_cats(value if isinstance(value, list) else [value], record.path, record.line)
    if not all(score in (0, 1) for score in value.values()):
        raise record.error('each value under "cats" must be 0 or 1.')
    return {check_label(k, record.path, record.line): float(v) for k, v in value.items()}
