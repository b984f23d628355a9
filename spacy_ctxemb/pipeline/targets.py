"""What a sequence tagger reads from examples, writes to Docs and is scored on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ENT_IOB, ENT_TYPE, ORTH
from spacy.scorer import Scorer, get_ner_prf
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import filter_spans

from ..errors import CtxembError
from ..text.tags import LabelledSpan

_IOB_INSIDE, _IOB_OUTSIDE, _IOB_BEGIN = 1, 2, 3
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class GoldSpans:
    """An example's spans, counted in the predicted Doc's tokens.

    outside: the tokens that are known to be in no span. The rest that are in none are unannotated.
    dropped: how many spans overlap a longer one, or do not fit the tokens.
    """

    spans: list[LabelledSpan]
    outside: Mask
    dropped: int


class TokenTarget:
    """One tag for each token, in `token.tag_` or `token.pos_`."""

    def __init__(self, attribute: str) -> None:
        self.attribute = attribute
        self.description = f"token.{attribute}_"

    def labels(self, reference: Doc) -> Iterable[str]:
        """The tags that a gold Doc has."""
        keys = np.unique(reference.to_array(self.attribute)).tolist()
        return [reference.vocab.strings[key] for key in keys if key]

    def gold(self, example: Example) -> list[str | None]:
        """The gold tag of each predicted token, or None where there is none."""
        return list(example.get_aligned(self.attribute.upper(), as_string=True))

    def write(self, doc: Doc, keys: NDArray[np.uint64], *, overwrite: bool) -> Mask:
        """Set the tags, and return the tokens that carry them afterwards.

        keys: (tokens,), the tags' hashes, with 0 for white space.
        """
        existing = doc.to_array(self.attribute)
        merged: Any = np.where((keys != 0) & (overwrite | (existing == 0)), keys, existing)
        doc.from_array(self.attribute.upper(), merged)
        ours: Mask = (merged == keys) & (keys != 0)
        return ours

    def score(self, examples: Sequence[Example], labels: Sequence[str]) -> dict[str, Any]:
        """The accuracy of the tags."""
        return Scorer.score_token_attr(examples, self.attribute)


class EntityTarget:
    """Spans that do not overlap, in `doc.ents`."""

    description = "doc.ents"

    def annotation(self, reference: Doc) -> tuple[Sequence[Span], Mask]:
        """The reference's spans, and its tokens that are known to be in none."""
        return reference.ents, reference.to_array(ENT_IOB) == _IOB_OUTSIDE

    def labels(self, reference: Doc) -> Iterable[str]:
        """The labels of a gold Doc's spans."""
        return [span.label_ for span in self.annotation(reference)[0]]

    def gold(self, example: Example) -> GoldSpans:
        """The gold spans, aligned to the predicted Doc's tokens."""
        annotated, outside = self.annotation(example.reference)
        spans = filter_spans(span for span in annotated if len(span))
        if not np.array_equal(example.predicted.to_array(ORTH), example.reference.to_array(ORTH)):
            spans = example.get_aligned_spans_y2x(spans)
            aligned = example.alignment.x2y
            owners = np.repeat(np.arange(len(example.predicted)), aligned.lengths)
            doubts = np.bincount(owners[~outside[aligned.data]], minlength=len(example.predicted))
            outside = doubts == 0
        triples = [(span.start, span.end, span.label_) for span in spans]
        return GoldSpans(triples, outside, len(annotated) - len(spans))

    def write(self, doc: Doc, spans: list[Span], *, overwrite: bool) -> tuple[list[Span], Mask]:
        """Add the spans to the Doc's entities. In an overlap, they win only with `overwrite`.

        Returns the spans that were written, and the tokens that carry this component's answer.
        """
        if not doc.has_annotation(ENT_IOB):
            doc.set_ents(spans)
            return spans, np.ones(len(doc), dtype=bool)
        iob, types = doc.to_array([ENT_IOB, ENT_TYPE]).T
        taken = (iob == _IOB_BEGIN) | (iob == _IOB_INSIDE)
        ours = ~taken
        if not overwrite:
            for span in spans:
                ours[span.start : span.end] &= not taken[span.start : span.end].any()
            spans = [span for span in spans if ours[span.start]]
        covered = _covered(doc, spans)
        kept = [entity for entity in doc.ents if not covered[entity.start : entity.end].any()]
        blocked = np.flatnonzero(taken & (types == 0) & ~covered).tolist()
        doc.set_ents([*kept, *spans], blocked=[doc[i : i + 1] for i in blocked])
        return spans, ~_covered(doc, kept) if overwrite else ours

    def score(self, examples: Sequence[Example], labels: Sequence[str]) -> dict[str, Any]:
        """Precision, recall and F1.

        Another component's entities are no errors if neither the tagger nor the data has their
        label.
        """
        known = {*labels, *(ent.label_ for eg in examples for ent in eg.reference.ents)}
        return get_ner_prf([_with_labels_only(example, known) for example in examples])


class SpanGroupTarget(EntityTarget):
    """Spans in `doc.spans[key]`. A gold Doc without that group gives its entities instead."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.description = f"doc.spans[{key!r}] or doc.ents"

    def annotation(self, reference: Doc) -> tuple[Sequence[Span], Mask]:
        """The group's spans, and the tokens that are in none of them."""
        if self.key not in reference.spans:
            return super().annotation(reference)
        spans = list(reference.spans[self.key])
        return spans, ~_covered(reference, spans)

    def write(self, doc: Doc, spans: list[Span], *, overwrite: bool) -> tuple[list[Span], Mask]:
        """Extend the group, or with `overwrite` replace it."""
        if overwrite or self.key not in doc.spans:
            doc.spans[self.key] = spans
        else:
            present = {(span.start, span.end, span.label) for span in doc.spans[self.key]}
            doc.spans[self.key].extend(
                [s for s in spans if (s.start, s.end, s.label) not in present]
            )
        return spans, np.ones(len(doc), dtype=bool)

    def score(self, examples: Sequence[Example], labels: Sequence[str]) -> dict[str, Any]:
        """Precision, recall and F1, under the keys that spaCy's `spancat` uses."""
        references = {id(example.reference) for example in examples}

        def spans_of(doc: Doc, _: str) -> Iterable[Span]:
            return self.annotation(doc)[0] if id(doc) in references else doc.spans.get(self.key, ())

        return Scorer.score_spans(
            examples,
            f"spans_{self.key}",
            getter=spans_of,
            has_annotation=lambda doc: self.key in doc.spans or doc.has_annotation("ENT_IOB"),
            allow_overlap=True,
        )


def make_target(target: str, spans_key: str) -> TokenTarget | EntityTarget:
    """The target that the component's settings `target` and `spans_key` name."""
    if target in ("tag", "pos"):
        return TokenTarget(target)
    if target in ("ents", "spans"):
        return EntityTarget() if target == "ents" else SpanGroupTarget(spans_key)
    raise CtxembError(f"target is 'ents', 'spans', 'tag' or 'pos', not {target!r}.")


def _covered(doc: Doc, spans: Iterable[Span]) -> Mask:
    covered = np.zeros(len(doc), dtype=bool)
    for span in spans:
        covered[span.start : span.end] = True
    return covered


def _with_labels_only(example: Example, labels: set[str]) -> Example:
    entities = example.predicted.ents
    if all(entity.label_ in labels for entity in entities):
        return example
    doc = Doc(example.predicted.vocab, words=[token.text for token in example.predicted])
    doc.set_ents([Span(doc, e.start, e.end, e.label) for e in entities if e.label_ in labels])
    return Example(doc, example.reference)
