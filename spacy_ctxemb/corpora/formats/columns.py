"""Column files (IOB1, IOB2, BIOES, BILUO) and CoNLL-U, as Docs."""

from collections.abc import Iterator
from pathlib import Path

from spacy.tokens import Doc, Span
from spacy.vocab import Vocab

from ..errors import CtxembError, warn
from ..text.tags import (
    MISSING,
    LabelledSpan,
    count_repairs,
    span_labels,
    spans_from_tags,
    split_tag,
)
from .conllu import annotate_syntax, conllu_words
from .layout import (
    CONLLU_MISC,
    DOCUMENT_MARKER,
    TOKEN_NUMBER,
    Layout,
    find_layout,
    simplify_conll2012,
    split_at_sentence_ids,
)
from .options import SPANCAT_KEY, ReadOptions, warn_of_like_labels
from .origin import Origin
from .rows import Row, read_rows

Sentence = list[Row]


def read_columns(path: Path, vocab: Vocab, options: ReadOptions) -> Iterator[Doc]:
    """A Doc for each of several marked documents, or else each sentence."""
    return (doc for doc, _ in locate_columns(path, vocab, options))


def locate_columns(path: Path, vocab: Vocab, options: ReadOptions) -> Iterator[tuple[Doc, Origin]]:
    rows = split_at_sentence_ids(simplify_conll2012(read_rows(path, options.encoding)))
    task = options.task
    layout = find_layout(path, rows, task, options.column)
    if layout.other_tag_columns and task != "spancat":
        others = ", ".join(str(index + 1) for index in layout.other_tag_columns)
        warn(
            f"{path}: using column {layout.tag + 1} for the tags. Column {others} would fit too; "
            "choose with --column (in a config, the reader's `column`)."
        )
    parser = _Parser(path, rows[layout.first_row :], layout, task)
    documents = parser.documents()
    if not any(documents):
        raise CtxembError(f"{path} is empty: it holds no tokens.")
    if task != "pos":
        tags = [
            [row.fields[layout.tag] for row in s if not layout.is_conllu or row.fields[0].isdigit()]
            for document in documents
            for s in document
        ]
        warn_of_like_labels(path, span_labels({tag for sentence in tags for tag in sentence}))
        options.counts["tags repaired"] += count_repairs(tags)
    is_marked = sum(map(bool, documents)) > 1
    for document in filter(None, documents):
        first = document[0][0].line if is_marked else None
        for part in (
            [document] if is_marked and not options.split_documents else ([s] for s in document)
        ):
            yield parser.make_doc(vocab, part), Origin(str(path), part[0][0].line, "line", first)


class _Parser:
    def __init__(self, path: Path, rows: list[Row], layout: Layout, task: str) -> None:
        self.path, self.rows, self.layout, self.task = path, rows, layout, task
        self._plain_tags = {
            row.fields[layout.tag]
            for row in rows
            if len(row.fields) == layout.width and not row.starts_with_hash
        }

    def documents(self) -> list[list[Sentence]]:
        """The first list holds the sentences before any document marker."""
        documents: list[list[Sentence]] = [[]]
        sentence: Sentence = []
        for row in [*self.rows, Row(0, [])]:
            is_marker = bool(row.fields) and self._is_document_marker(row)
            if is_marker or not row.fields or row.fields == self.layout.header:
                if sentence:
                    documents[-1].append(sentence)
                    sentence = []
                if is_marker:
                    documents.append([])
            elif not self._is_comment(row):
                self._check(row)
                sentence.append(row)
        return documents

    def _is_document_marker(self, row: Row) -> bool:
        if row.starts_with_hash:
            return " ".join(row.fields).lower().split()[:2] == ["#", "newdoc"]
        return DOCUMENT_MARKER in (field.upper() for field in row.fields[: self.layout.token + 1])

    def _is_comment(self, row: Row) -> bool:
        """A line that starts with # is data if it has the shape of the other rows."""
        if not row.starts_with_hash:
            return False
        if self.layout.is_numbered or len(row.fields) != self.layout.width:
            return True
        token, tag = row.fields[0], row.fields[self.layout.tag]
        if self.task != "pos":
            # "#tag Q-LOC" is data with a broken tag, which must not vanish as a comment.
            return split_tag(tag) is None and (token == "#" or tag[1:2] != "-")
        return tag not in self._plain_tags and token == "#" and tag != "#" and not tag.isupper()

    def _check(self, row: Row) -> None:
        layout, fields, cause = self.layout, row.fields, None
        has_tag = len(fields) > max(layout.tag, layout.token) and fields[layout.tag]
        is_tag_valid = has_tag and (self.task == "pos" or split_tag(fields[layout.tag]))
        if layout.is_numbered and not TOKEN_NUMBER.fullmatch(fields[0]):
            cause = f"{fields[0]!r} is not a token number, which the other lines begin with."
        elif layout.is_conllu and len(fields) > CONLLU_MISC and not fields[0].isdigit():
            return
        elif layout.is_conllu and len(fields) <= CONLLU_MISC:
            cause = f"{len(fields)} columns, where CoNLL-U has 10."
        elif not has_tag:
            cause = f"the tag is missing: column {layout.tag + 1} of {' '.join(fields)!r} is empty."
        elif len(fields) != layout.width and (
            self.task == "pos" or not is_tag_valid or any(map(split_tag, fields[layout.width :]))
        ):
            cause = (
                f"{len(fields)} columns, where the other lines have {layout.width}. If a token "
                "holds a space, separate the columns with tabs."
            )
        elif not is_tag_valid:
            cause = (
                f"unknown tag {fields[layout.tag]!r}. A tag is O, or a label with the prefix "
                "B-, I-, E-, S-, L- or U-."
            )
        elif not fields[layout.token]:
            cause = "the token is empty."
        if cause:
            raise CtxembError.at(self.path, row.line, cause)

    def make_doc(self, vocab: Vocab, document: list[Sentence]) -> Doc:
        layout = self.layout
        words = [conllu_words(s) if layout.is_conllu else [(r, True) for r in s] for s in document]
        sentences = [[row for row, _ in sentence] for sentence in words if sentence]
        rows = [row for sentence in sentences for row in sentence]
        spaces = [space for sentence in words for _, space in sentence]
        doc = Doc(
            vocab,
            words=[row.fields[layout.token] for row in rows],
            spaces=[*spaces[:-1], False][: len(rows)],
            sent_starts=[i == 0 for sentence in sentences for i in range(len(sentence))],
        )
        tags = [row.fields[layout.tag] for row in rows]
        if self.task == "pos":
            for token, tag in zip(doc, tags, strict=True):
                token.tag_ = "" if tag == "_" else tag
            if layout.is_conllu:
                annotate_syntax(doc, sentences)
        elif self.task == "spancat":
            columns = [*layout.other_tag_columns, layout.tag]
            found = (span for column in columns for span in _spans(sentences, column))
            doc.spans[SPANCAT_KEY] = [Span(doc, *span) for span in dict.fromkeys(found)]
        else:
            missing = [doc[i : i + 1] for i, tag in enumerate(tags) if tag == MISSING]
            doc.set_ents([Span(doc, *s) for s in _spans(sentences, layout.tag)], missing=missing)
        return doc


def _spans(sentences: list[Sentence], column: int) -> Iterator[LabelledSpan]:
    offset = 0
    for sentence in sentences:
        for start, end, label in spans_from_tags([row.fields[column] for row in sentence]):
            yield offset + start, offset + end, label
        offset += len(sentence)
