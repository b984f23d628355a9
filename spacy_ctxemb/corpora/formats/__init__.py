"""The table of formats. To add one, write its file here and give it a row.

A format's file has two functions. `recognises` looks at the start of a source, and says whether it
is of this format. `read` yields finished Docs with their origins if the file gives tokens and tags,
and otherwise entries, which shared code merges, checks and tokenises.
"""

from collections.abc import Callable, Collection, Iterable
from importlib import import_module
from typing import NamedTuple, Protocol

from ...errors import CtxembError, check_choice
from ..annotations import (
    ANNOTATIONS,
    ANSWERS,
    CHUNKS,
    CLASSES,
    CLUSTERS,
    ENTITIES,
    INTENTS,
    NESTED_SPANS,
    PAIR_CLASSES,
    ROLES,
    TOKEN_TAGS,
    Annotation,
)
from ..entries import Entry, Located
from ..sources.source import Source


class FormatCode(Protocol):
    """What a format's file defines."""

    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterable[Entry | Located]]


class Format(NamedTuple):
    """One way to write labelled data.

    name: its value for `--format`. holds: the annotations that can be read from it.
    takes_folders: it reads a folder as a whole, and not file by file.
    has_declared_labels: it has a place for its labels, so that even odd ones are meant.
    file: the stem of its file, if that is not its name with underscores.
    """

    name: str
    holds: Collection[Annotation]
    takes_folders: bool = False
    has_declared_labels: bool = False
    file: str = ""

    @property
    def code(self) -> FormatCode:
        """Its file, which is imported when it is first tried."""
        return import_module(f".{self.file or self.name.replace('-', '_')}", __name__)


_SPANS = (ENTITIES, CHUNKS, NESTED_SPANS)
_ON_WORDS = (*_SPANS, TOKEN_TAGS)
_CLASSES = (CLASSES, INTENTS)
_ON_TEXTS = (*_ON_WORDS, *_CLASSES)
_INTENTS = (*_SPANS, *_CLASSES)

# The first that recognises a source reads it, so the most particular come first.
FORMATS = {
    row.name: row
    for row in (
        Format("spacy", ANNOTATIONS.values(), has_declared_labels=True, file="spacy_docs"),
        Format("brat", _ON_WORDS, takes_folders=True),
        Format("rasa", _INTENTS, takes_folders=True, has_declared_labels=True),
        Format("parallel", _INTENTS, takes_folders=True),
        Format("snips", _INTENTS, has_declared_labels=True),
        Format("folders", _CLASSES, takes_folders=True, has_declared_labels=True),
        Format("webanno", _ON_WORDS),
        Format("pubtator", _SPANS),
        Format("opennlp", _SPANS),
        Format("corefud", (*_SPANS, CLUSTERS)),
        Format("gliner", _SPANS),
        Format("label-studio", _ON_TEXTS),
        Format("dataturks", _ON_TEXTS),
        Format("prodigy", _ON_TEXTS),
        Format("token-lists", _ON_TEXTS),
        Format("intent-columns", _INTENTS),
        Format("bracketed", _INTENTS),
        Format("doccano", _ON_TEXTS),
        Format("grouped", _CLASSES, has_declared_labels=True),
        Format("records", _ON_TEXTS),
        Format("fasttext", _CLASSES),
        Format("table", _CLASSES),
        Format("label-last", _CLASSES),
        Format("label-first", _CLASSES),
        Format("roles", [ROLES]),
        Format("conll2012", _ON_WORDS),
        Format("conllu", _ON_WORDS),
        Format("word-tag", _ON_WORDS),
        Format("columns", _ON_WORDS),
        Format("pairs", [PAIR_CLASSES]),
        Format("squad", [ANSWERS]),
        Format("clusters", [CLUSTERS]),
        Format("clusters-exclusive", [CLUSTERS], file="clusters"),
        Format("coref-columns", [CLUSTERS]),
    )
}


def folder_format(folder: Source) -> Format | None:
    """The format that reads this folder as a whole, if there is one."""
    if folder.options.format:
        return row if (row := _given(folder)).takes_folders else None
    rows = (row for row in _holding(folder) if row.takes_folders)
    return next((row for row in rows if row.code.recognises(folder)), None)


def find_format(source: Source) -> Format:
    """The format that the user named, or else the first that recognises the source."""
    # A config's format describes the user's files, and not what `convert` made of them.
    if source.options.format and source.container != "docs":
        return _given(source)
    for row in _holding(source):
        if row.code.recognises(source):
            return row
    task, names = source.options.task, ", ".join(row.name for row in _holding(source))
    raise CtxembError(f"{source.name} is in none of the formats for --task {task}: {names}.")


def _holding(source: Source) -> list[Format]:
    return [row for row in FORMATS.values() if source.wanted in row.holds]


def _given(source: Source) -> Format:
    name, names = str(source.options.format), [row.name for row in _holding(source)]
    check_choice(f"For --task {source.options.task}, --format", name, names)
    return FORMATS[name]
