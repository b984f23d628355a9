"""CorefUD: CoNLL-U whose last column has brackets, from `Entity=(e1-person` to `Entity=e1)`."""

import re
from collections.abc import Iterator, Sequence

from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ...io.tables import Row, blocks, is_hashed
from ..annotations import CLUSTERS, SPANCAT_KEY
from ..entries import Located
from ..sources.source import Source
from ..spans.mentions import Bracket, Tokens, pair_brackets, with_clusters
from ..spans.tags import NAMELESS, sentence_doc
from ..tables.conllu_columns import FORM, ID, MISC, TOKEN_NUMBER, conllu_words

_ENTITY = re.compile(r"(?:^|[|\t])Entity=([^|\t]*)")
_BRACKET = re.compile(r"(\(?)([^()]+)(\)?)")
_DECLARATION = re.compile(r"#\s*global\.Entity\s*=\s*(\S+)")
_SPAN_TAG = re.compile(r"[=\t][BIU]-\w")
_LONGEST_CONTRACTION = 20


def recognises(source: Source) -> bool:
    """Whether the file has such brackets. For entities, a column of tags comes before them."""
    if source.wanted is not CLUSTERS and any(map(_SPAN_TAG.search, source.head)):
        return False
    return any(_DECLARATION.match(line) or "Entity=(" in line for line in source.head)


def read(source: Source) -> Iterator[Located]:
    """A Doc for each document. As entities, the mentions are labelled by their type."""
    declared = next(filter(None, map(_DECLARATION.match, source.head)), None)
    fields = declared[1].lower().split("-") if declared else ["eid", "etype"]
    for sentences in _documents(source):
        doc, tokens = _make_doc(source, sentences)
        rows = [row for rows in sentences for row in rows if "-" not in row.fields[ID]]
        types: dict[str, str] = {}
        pairs = pair_brackets(
            (source.origin(row.line), _brackets(source, row, fields, types)) for row in rows
        )
        clusters = {name: list(_mentions(source, name, own, tokens)) for name, own in pairs.items()}
        if source.wanted is CLUSTERS:
            with_clusters(doc, clusters.values(), source.options)
        else:
            spans = [Span(doc, *m, types[name]) for name, own in clusters.items() for m in own]
            doc.set_ents(entities := filter_spans(spans))
            doc.spans[SPANCAT_KEY] = spans
            if not source.wanted.may_overlap:
                source.options.count("spans that overlap a longer one", len(spans) - len(entities))
        yield doc, source.origin(sentences[0][0].line)


def _documents(source: Source) -> Iterator[list[list[Row]]]:
    sentences: list[list[Row]] = []
    for block in blocks(source.token_table()):
        if sentences and any("".join(row.fields).startswith("#newdoc") for row in block):
            yield sentences
            sentences = []
        if rows := [row for row in block if not is_hashed(row.fields)]:
            sentences.append(rows)
        for line, fields in rows:
            if len(fields) <= MISC or not TOKEN_NUMBER.fullmatch(fields[ID]) or not fields[FORM]:
                raise source.origin(line).error("CoNLL-U has a number, a word and 8 more columns.")
    if sentences:
        yield sentences


def _make_doc(source: Source, sentences: Sequence[Sequence[Row]]) -> tuple[Doc, list[int | None]]:
    """The Doc, and the token of each row that is no contraction. An empty node has none."""
    words: list[str] = []
    spaces: list[bool] = []
    lengths: list[int] = []
    tokens: list[int | None] = []
    for sentence in sentences:
        rows = [row.fields for row in sentence]
        kept, own_spaces = conllu_words(rows, source.options)
        places: dict[str, int | None] = {row[ID]: len(words) + i for i, row in enumerate(kept)}
        # The words of a contraction that stays whole share its token.
        for first, last in (map(int, row[ID].split("-")) for row in rows if "-" in row[ID]):
            ids = list(map(str, range(first, min(last, first + _LONGEST_CONTRACTION) + 1)))
            shared = next((places[each] for each in ids if each in places), None)
            places |= {each: shared for each in ids if each not in places}
        tokens += [places.get(row[ID]) for row in rows if "-" not in row[ID]]
        words += [row[FORM] for row in kept]
        spaces += own_spaces
        lengths.append(len(kept))
    return sentence_doc(source.nlp.vocab, words, spaces, lengths), tokens


def _brackets(source: Source, row: Row, fields: list[str], types: dict[str, str]) -> list[Bracket]:
    """The brackets of a row. The type of each entity that it opens is added to `types`."""
    found = _ENTITY.search(row.fields[MISC])
    brackets = []
    for opens, inner, closes in _BRACKET.findall(found[1] if found else ""):
        if not (opens or closes):
            raise source.origin(row.line).error(f"{inner!r:.40} is not like (e1, e1) or (e1).")
        values = dict(zip(fields, inner.split("-"), strict=False))
        name = values.get("eid") or values.get("grp") or inner
        if opens:
            types[name] = values.get("etype") or values.get("entity") or NAMELESS
        brackets.append((opens, name, closes))
    return brackets


def _mentions(
    source: Source, name: str, mentions: Sequence[Tokens], tokens: Sequence[int | None]
) -> Iterator[Tokens]:
    """Mentions that count tokens, from those that count rows."""
    for start, end in mentions:
        own = [token for token in tokens[start:end] if token is not None]
        if "[" in name:  # `e1[1/2]` is the first of two parts.
            source.options.left_out("parts of mentions with gaps")
        elif own:
            yield own[0], own[-1] + 1
        else:
            source.options.left_out("mentions without a word")
