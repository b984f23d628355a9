"""The table of formats. To add one, write its file here and give it a row.

A format has two functions. `recognises` looks at the start of a source, and says whether it is of
this format. `read` yields finished Docs with their origins if the file gives tokens and tags, and
otherwise entries, which shared code merges, checks and tokenises.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from spacy.language import Language

from ...errors import CtxembError, check_choice
from ..entries import Entry, Located
from ..source import Source
from . import (
    bracketed,
    brat,
    clusters,
    columns,
    conll2012,
    conllu,
    coref_columns,
    corefud,
    dataturks,
    doccano,
    docs,
    fasttext,
    folders,
    gliner,
    grouped,
    intent_columns,
    label_lines,
    label_studio,
    opennlp,
    pairs,
    parallel,
    prodigy,
    pubtator,
    rasa,
    records,
    roles,
    snips,
    squad,
    table,
    token_lists,
    webanno,
    word_tag,
)


class Format(NamedTuple):
    """One way to write labelled data.

    name: its value for `--format`. holds: the annotations that can be read from it.
    takes_folders: it reads a folder as a whole, and not file by file.
    texts: how many texts its records can have, which is two for pairs and questions.
    """

    name: str
    holds: tuple[str, ...]
    recognises: Callable[[Source], bool]
    read: Callable[[Source, Language], Iterable[Entry | Located]]
    takes_folders: bool = False
    texts: tuple[int, ...] = (1,)


_SPANS: tuple[str, ...] = ("spans", "nested spans")
_ON_WORDS: tuple[str, ...] = (*_SPANS, "tags")
_CLASSES: tuple[str, ...] = ("categories", "intents")
_ON_TEXTS = (*_ON_WORDS, *_CLASSES)
_INTENTS = (*_SPANS, *_CLASSES)

# The first that recognises a source reads it, so the most particular come first.
FORMATS = {
    row.name: row
    for row in (
        Format(
            "spacy",
            (*_ON_TEXTS, "roles", "answers", "clusters"),
            docs.recognises,
            docs.read,
            texts=(1, 2),
        ),
        Format("brat", _ON_WORDS, brat.recognises, brat.read, takes_folders=True),
        Format("rasa", _INTENTS, rasa.recognises, rasa.read, takes_folders=True),
        Format("parallel", _INTENTS, parallel.recognises, parallel.read, takes_folders=True),
        Format("snips", _INTENTS, snips.recognises, snips.read),
        Format("folders", _CLASSES, folders.recognises, folders.read, takes_folders=True),
        Format("webanno", _ON_WORDS, webanno.recognises, webanno.read),
        Format("pubtator", _SPANS, pubtator.recognises, pubtator.read),
        Format("opennlp", _SPANS, opennlp.recognises, opennlp.read),
        Format("corefud", (*_SPANS, "clusters"), corefud.recognises, corefud.read),
        Format("gliner", _SPANS, gliner.recognises, gliner.read),
        Format("label-studio", _ON_TEXTS, label_studio.recognises, label_studio.read),
        Format("dataturks", _ON_TEXTS, dataturks.recognises, dataturks.read),
        Format("prodigy", _ON_TEXTS, prodigy.recognises, prodigy.read),
        Format("token-lists", _ON_TEXTS, token_lists.recognises, token_lists.read),
        Format("intent-columns", _INTENTS, intent_columns.recognises, intent_columns.read),
        Format("bracketed", _INTENTS, bracketed.recognises, bracketed.read),
        Format("doccano", _ON_TEXTS, doccano.recognises, doccano.read),
        Format("grouped", _CLASSES, grouped.recognises, grouped.read),
        Format("records", _ON_TEXTS, records.recognises, records.read),
        Format("fasttext", _CLASSES, fasttext.recognises, fasttext.read),
        Format("table", _CLASSES, table.recognises, table.read),
        Format("label-last", _CLASSES, label_lines.recognises_last, label_lines.read_last),
        Format("label-first", _CLASSES, label_lines.recognises_first, label_lines.read_first),
        Format("roles", ("roles",), roles.recognises, roles.read),
        Format("conll2012", _ON_WORDS, conll2012.recognises, conll2012.read),
        Format("conllu", _ON_WORDS, conllu.recognises, conllu.read),
        Format("word-tag", _ON_WORDS, word_tag.recognises, word_tag.read),
        Format("columns", _ON_WORDS, columns.recognises, columns.read),
        Format("pairs", _CLASSES, pairs.recognises, pairs.read, texts=(2,)),
        Format("squad", ("answers",), squad.recognises, squad.read, texts=(2,)),
        Format("clusters", ("clusters",), clusters.recognises, clusters.read),
        Format("clusters-exclusive", ("clusters",), clusters.recognises, clusters.read),
        Format("coref-columns", ("clusters",), coref_columns.recognises, coref_columns.read),
    )
}


def folder_format(folder: Source) -> Format | None:
    """The format that reads this folder as a whole, if there is one."""
    rows = [_given(folder)] if folder.options.format else _holding(folder)
    wanted = (row for row in rows if row.takes_folders)
    return next((row for row in wanted if folder.options.format or row.recognises(folder)), None)


def find_format(source: Source) -> Format:
    """The format that the user named, or else the first that recognises the source."""
    # A config's format describes the user's files, and not what `convert` made of them.
    if source.options.format and source.container != "docs":
        return _given(source)
    task, holding = source.options.task, _holding(source)
    found = next((row for row in holding if row.recognises(source)), None)
    if found is None:
        names = ", ".join(row.name for row in holding)
        raise CtxembError(f"{source.name} is in none of the formats for --task {task}: {names}.")
    return found


def _holding(source: Source) -> list[Format]:
    kind, texts = source.options.annotation, source.options.wanted.texts
    return [r for r in FORMATS.values() if kind in r.holds and texts in r.texts]


def _given(source: Source) -> Format:
    name, names = str(source.options.format), [row.name for row in _holding(source)]
    check_choice(f"For --task {source.options.task}, --format", name, names)
    return FORMATS[name]
