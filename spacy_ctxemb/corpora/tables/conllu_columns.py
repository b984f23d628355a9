"""What CoNLL-U has beyond other column files: contractions, empty nodes, spaces and the parse."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokens import Doc

from ...io.tables import Fields
from ..options import ReadOptions

ID, FORM, LEMMA, UPOS, XPOS, FEATURES, HEAD, RELATION, GRAPH, MISC = range(10)
TOKEN_NUMBER = re.compile(r"[0-9]{1,9}([-.][0-9]{1,9})?")
FILLERS = ("", "_", "-", "O", "*")


def conllu_words(rows: Sequence[Fields], options: ReadOptions) -> tuple[list[Fields], list[bool]]:
    """The rows of a sentence's tokens, and whether a space follows each.

    The words of a contraction stay apart if they spell it, as in `can't`. Otherwise they become
    one token, so that `zum` is not read as `zudem`.
    """
    options.left_out("empty nodes", sum("." in row[ID] for row in rows))
    rows = [row for row in rows if "." not in row[ID]]
    words: list[Fields] = []
    spaces: list[bool] = []
    merged: dict[str, str] = {}
    index = 0
    while index < len(rows):
        row, index = rows[index], index + 1
        parts = [row]
        if "-" in row[ID]:
            start, last = index, int(row[ID].split("-")[1])
            while index < len(rows) and rows[index][ID].isdigit() and int(rows[index][ID]) <= last:
                index += 1
            if len(parts := _spell(row[FORM], rows[start:index])) < index - start:
                merged |= {part[ID]: parts[0][ID] for part in rows[start:index]}
                options.count("contractions that were kept as one token")
        if parts:
            words += parts
            spaces += [*[False] * (len(parts) - 1), "SpaceAfter=No" not in row[MISC].split("|")]
    if merged:
        words = [_with(row, HEAD, merged.get(row[HEAD], row[HEAD])) for row in words]
    return words, spaces


def _spell(surface: str, parts: Sequence[Fields]) -> list[Fields]:
    """Rows whose forms together are the contraction as it was written."""
    joined = "".join(part[FORM] for part in parts)
    if not parts or surface == "_":
        return list(parts)
    if joined.lower() == surface.lower() and len(joined) == len(surface):
        edges = pairwise(accumulate((len(part[FORM]) for part in parts), initial=0))
        return [_with(part, FORM, surface[a:b]) for part, (a, b) in zip(parts, edges, strict=True)]
    # As in `spacy convert --merge-subtokens`, the head speaks for all and the tags are joined.
    inner = {part[ID] for part in parts}
    head = next((part for part in parts if part[HEAD] not in inner), parts[0])
    tag = "_".join(part[XPOS] for part in parts if part[XPOS] != "_") or "_"
    extras = [
        next((value for value in values if value not in FILLERS), values[0])
        for values in zip(*(part[MISC + 1 :] for part in parts), strict=False)
    ]
    return [(*_with(_with(head[: MISC + 1], FORM, surface), XPOS, tag), *extras)]


def _with(row: Fields, column: int, value: str) -> Fields:
    return (*row[:column], value, *row[column + 1 :])


def annotate_syntax(doc: Doc, sentences: Sequence[Sequence[Fields]]) -> None:
    """Set `pos_`, and the parse if every sentence has one. `sentences` holds the Doc's words."""
    rows = [row for sentence in sentences for row in sentence]
    for token, row in zip(doc, rows, strict=True):
        if row[UPOS] in UNIVERSAL_TAGS:
            token.pos_ = row[UPOS]
    trees = list(map(_head_offsets, sentences))
    if not rows or not all(trees):
        return
    values: Any = doc.to_array(["HEAD", "DEP"])
    offsets = [offset for tree in trees for offset in tree]
    values[:, 0] = [offset % 2**64 for offset in offsets]
    relations = [r[RELATION] if offset else "ROOT" for r, offset in zip(rows, offsets, strict=True)]
    values[:, 1] = list(map(doc.vocab.strings.add, relations))
    doc.from_array(["HEAD", "DEP"], values)


def _head_offsets(rows: Sequence[Fields]) -> list[int]:
    """The distance from each word to its head, or nothing unless the heads make one tree."""
    places = {row[ID]: index for index, row in enumerate(rows)}
    heads = [i if row[HEAD] == "0" else places.get(row[HEAD]) for i, row in enumerate(rows)]
    roots = ancestors = [head for head in heads if head is not None]
    if len(roots) < len(rows):
        return []
    # Each round doubles how far up the tree a word has climbed.
    for _ in range(len(rows).bit_length()):
        roots = [roots[root] for root in roots]
    is_tree = len(set(roots)) == 1 and ancestors[roots[0]] == roots[0]
    return [head - index for index, head in enumerate(ancestors)] if is_tree else []
