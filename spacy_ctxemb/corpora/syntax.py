"""What CoNLL-U has beyond other column files: ranges, empty nodes, spaces and syntax."""

from collections.abc import Sequence
from typing import Any

from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokens import Doc

from .layout import CONLLU_MISC, CONLLU_UPOS
from .rows import Row

_HEAD, _RELATION = 6, 7


def conllu_words(sentence: Sequence[Row]) -> list[tuple[Row, bool]]:
    """The rows that are syntactic words, each with whether a space follows it."""
    words: list[tuple[Row, bool]] = []
    contraction: dict[int, bool] = {}
    for row in sentence:
        has_space = "SpaceAfter=No" not in row.fields[CONLLU_MISC].split("|")
        if "-" in row.fields[0]:
            first, last = map(int, row.fields[0].split("-"))
            numbers = range(first, min(last, first + len(sentence)))
            contraction = {**dict.fromkeys(numbers, False), last: has_space}
        elif "." not in row.fields[0]:
            words.append((row, contraction.get(int(row.fields[0]), has_space)))
    return words


def annotate_syntax(doc: Doc, sentences: Sequence[Sequence[Row]]) -> None:
    """Set `pos_`, and the parse if every sentence has one. sentences: the Doc's words."""
    rows = [row for sentence in sentences for row in sentence]
    for token, row in zip(doc, rows, strict=True):
        if row.fields[CONLLU_UPOS] in UNIVERSAL_TAGS:
            token.pos_ = row.fields[CONLLU_UPOS]
    trees = list(map(_head_offsets, sentences))
    if not rows or not all(trees):
        return
    values: Any = doc.to_array(["HEAD", "DEP"])
    offsets = [offset for tree in trees for offset in tree]
    values[:, 0] = [offset % 2**64 for offset in offsets]
    relations = [r.fields[_RELATION] if o else "ROOT" for r, o in zip(rows, offsets, strict=True)]
    values[:, 1] = list(map(doc.vocab.strings.add, relations))
    doc.from_array(["HEAD", "DEP"], values)


def _head_offsets(rows: Sequence[Row]) -> list[int]:
    """From each word to its head; 0 at the root. Empty unless the heads make one tree."""
    places = {row.fields[0]: index for index, row in enumerate(rows)}
    heads = [
        i if r.fields[_HEAD] == "0" else places.get(r.fields[_HEAD]) for i, r in enumerate(rows)
    ]
    roots = ancestors = [head for head in heads if head is not None]
    if len(roots) < len(rows):
        return []
    for _ in range(len(rows).bit_length()):
        roots = [roots[root] for root in roots]
    is_tree = len(set(roots)) == 1 and ancestors[roots[0]] == roots[0]
    return [head - index for index, head in enumerate(ancestors)] if is_tree else []
