"""Reading labelled data of any kind as Docs."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.vocab import Vocab

from ..errors import CtxembError
from ..io.files import list_files, rereadable
from ..text.pairs import boundary_of, is_pair, mark_pair
from .annotations import ENTITIES
from .classes import category_docs
from .entries import Entry, Located
from .formats import Format, find_format, folder_format
from .options import ReadOptions
from .plausibility import summarized
from .sources.source import CLASS_FILES, IN_MEMORY, Memory, Source
from .spans.offsets import span_docs

# A path, or records, pairs, Docs, Examples, a pandas frame or a `datasets.Dataset`.
Data = str | PathLike[str] | Iterable[Any]

_NOT_DATA_STEMS = ("readme", "license", "licence", "changelog")
_NOT_DATA_NAMES = (*CLASS_FILES, "state.json", "dataset_dict.json", "thumbs.db", "desktop.ini")


def read_docs(data: Data, nlp: Language, options: ReadOptions) -> Iterator[Doc]:
    """The annotated Docs of a file, a folder, or data in memory.

    In a folder, `.spacy` files hide all others. Afterwards `options.summary` says what was read.
    """
    return (doc for doc, _ in read_docs_with_origins(data, nlp, options))


def read_docs_with_origins(data: Data, nlp: Language, options: ReadOptions) -> Iterator[Located]:
    """As `read_docs`, with the place that each Doc came from."""
    if not isinstance(data, str | PathLike):
        found = _read_source(Memory(data, options, nlp))
        yield from summarized(IN_MEMORY, _as_docs(found, nlp, options), nlp.lang, options)
        return
    with rereadable(path := Path(data)):
        found = _read_path(path, nlp, options)
        yield from summarized(str(path), _as_docs(found, nlp, options), nlp.lang, options)


def _read_path(path: Path, nlp: Language, options: ReadOptions) -> Iterator[Entry | Located]:
    files = list_files(path)
    if not path.is_dir():
        yield from _read_source(Source(path, options, nlp))
        return
    ignored = {file.resolve() for file in options.ignored}
    files = [file for file in files if file.resolve() not in ignored]
    stored = [file for file in files if file.suffix.lower() == ".spacy"]
    data = stored or [file for file in files if _may_be_data(file.relative_to(path))]
    reason = "beside .spacy files" if stored else "such as a README"
    options.left_out(f"files {reason}", len(files) - len(data))
    if not data:
        raise CtxembError(f"The folder {path} holds no data.")
    folder = Source(path, options, nlp, files=data)
    if not stored and (whole := folder_format(folder)):
        yield from _read_source(folder, whole)
        return
    for file in data:
        source = Source(file, options, nlp, is_one_of_many=len(data) > 1)
        if source.is_empty:
            options.left_out("empty files")
        else:
            yield from _read_source(source)


def _may_be_data(file: Path) -> bool:
    name = file.name.lower()
    is_note = name.split(".")[0] in _NOT_DATA_STEMS or name in _NOT_DATA_NAMES
    # Excel keeps a lock file, ~$name, beside a workbook that is open.
    return not (is_note or name.startswith("~$") or "__MACOSX" in file.parts)


def _read_source(source: Source, form: Format | None = None) -> Iterator[Entry | Located]:
    if source.is_empty and source.path.suffix.lower() != ".ann":
        raise CtxembError(f"{source.name} is empty: it holds no labelled text.")
    form = form or find_format(source)
    summary = source.options.summary
    summary.format, summary.has_declared_labels = form.name, form.has_declared_labels
    lacks_slots = source.wanted.has_slots and ENTITIES not in form.holds
    try:
        for item in form.code.read(source):
            # A format of classes alone says nothing about slots.
            if lacks_slots and isinstance(item, Entry):
                item.is_complete = False
            yield item
    finally:
        reading = f"{form.name}: {source.reading}" if source.reading else form.name
        summary.readings.setdefault(reading, []).append(source.name)


def _as_docs(
    found: Iterable[Entry | Located], nlp: Language, options: ReadOptions
) -> Iterator[Located]:
    """Entries are taken together, since their labels and their annotators span the files."""
    make_docs = span_docs if options.wanted.has_spans else category_docs
    for are_entries, group in groupby(found, lambda item: isinstance(item, Entry)):
        items: Iterator[Any] = group
        yield from make_docs(list(items), nlp, options) if are_entries else items


def unannotated(reference: Doc, keep_sentences: bool, vocab: Vocab | None = None) -> Doc:
    """A Doc with the same tokens and no annotation, in another vocabulary if one is given.

    A pair stays a pair, since that is a part of the input.
    """
    values: Any = reference.to_array(["ORTH", "SPACY", "SENT_START"])
    words, spaces = values[:, :2].T.tolist()
    if vocab is not None:
        words = [token.text for token in reference]
    doc = Doc(reference.vocab if vocab is None else vocab, words, spaces)
    if keep_sentences and len(doc):
        doc.from_array(["SENT_START"], values[:, 2:])
    if is_pair(reference):
        mark_pair(doc, boundary_of(reference))
    return doc
