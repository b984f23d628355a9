"""Two texts in one Doc, such as a premise and its hypothesis, or a question and its context."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup

from ..errors import CtxembError
from .sentences import token_edges, word_rows

PAIR_KEY = "pair"
_NAMES = ("first", "second")
# Other annotation is left behind, since half a parse would keep the boundary from being set.
_KEPT: list[int | str] = ["NORM", "SENT_START"]


def pair(nlp: Language, first: str | Doc, second: str | Doc) -> Doc:
    """One Doc that holds two texts, for a pipeline that classifies pairs or answers questions.

    The texts are tokenised, and marked in `doc.spans["pair"]`. No component runs until you call
    `nlp(doc)` or `nlp.pipe`. For a question, `first` is the question and `second` its context.
    """
    parts = []
    for name, text in zip(_NAMES, (first, second), strict=True):
        if not isinstance(text, str | Doc):
            raise CtxembError(f"The {name} text of a pair is a string or a Doc, not {text!r:.60}.")
        parts.append(nlp.make_doc(text) if isinstance(text, str) else _in_vocab(text, nlp))
        if all(token.is_space for token in parts[-1]):
            raise CtxembError(f"The {name} text of the pair is empty.")
    return join_pair(*parts)


def _in_vocab(doc: Doc, nlp: Language) -> Doc:
    if doc.vocab is nlp.vocab:
        return doc
    return Doc(nlp.vocab, [token.text for token in doc], [bool(token.whitespace_) for token in doc])


def join_pair(first: Doc, second: Doc) -> Doc:
    """A new Doc with the tokens and sentences of both, and a space between unless they have one."""
    left_out = "spans", "tensor", "user_data"
    doc = Doc.from_docs([first, second], attrs=_KEPT, exclude=left_out)  # type: ignore[call-arg]
    mark_pair(doc, len(first))
    return doc


def mark_pair(doc: Doc, boundary: int) -> None:
    """Say that a Doc's second text, and so also a sentence, begins at this token."""
    spans = Span(doc, 0, boundary, _NAMES[0]), Span(doc, boundary, len(doc), _NAMES[1])
    # spaCy does not move a group's spans when it merges or splits tokens, but characters stay.
    attrs = {"tokens": len(doc), "character": spans[1].start_char}
    doc.spans[PAIR_KEY] = SpanGroup(doc, name=PAIR_KEY, spans=spans, attrs=attrs)
    if boundary < len(doc) and not doc[boundary].is_sent_start:
        doc[boundary].is_sent_start = True


def is_pair(doc: Doc) -> bool:
    """Whether a Doc is marked as two texts."""
    return len(doc.spans.get(PAIR_KEY, ())) == len(_NAMES)


def texts_of(doc: Doc) -> tuple[Span, Span]:
    """The two texts of a pair. Each reaches to its end of the Doc, and has at least one word."""
    if not is_pair(doc):
        raise CtxembError(
            f'This pipeline reads two texts, marked in doc.spans["{PAIR_KEY}"], and the Doc '
            f"{doc[:8].text!r:.60} has no such pair. Make one with "
            "spacy_ctxemb.pair(nlp, first, second), and pass it to nlp. To score such a "
            "pipeline, use `ctxemb errors`."
        )
    boundary = boundary_of(doc)
    texts = doc[:boundary], doc[boundary:]
    for name, text in zip(_NAMES, texts, strict=True):
        if all(token.is_space for token in text):
            raise CtxembError(f"The {name} text of the pair {doc[:8].text!r:.60} is empty.")
    return texts


def boundary_of(doc: Doc) -> int:
    """The first token of a pair's second text. Marks that retokenising has shifted are mended."""
    group = doc.spans[PAIR_KEY]
    character = group.attrs.get("character")
    if group.attrs.get("tokens", len(doc)) == len(doc):
        start, character = group[1].start, group[1].start_char
        if start == len(doc) or doc[start].idx == character:
            return int(start)
    boundary = next((token.i for token in doc if token.idx == character), None)
    if boundary is None:
        raise CtxembError(
            f"The pair {doc[:8].text!r:.60} lost its boundary when its tokens were changed. Merge "
            "tokens only within each text."
        )
    mark_pair(doc, boundary)
    return boundary


def pair_lengths(docs: Sequence[Doc]) -> NDArray[np.int64]:
    """(Docs, 2): the number of words in the two texts of each Doc. An empty Doc has zeros."""
    edges = token_edges(docs)
    boundaries = edges[:-1] + np.array([texts_of(d)[1].start if len(d) else 0 for d in docs], int)
    places = word_rows(docs).searchsorted(np.stack([edges[:-1], boundaries, edges[1:]], axis=1))
    return np.diff(places)
