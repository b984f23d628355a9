"""A first guess at the labels of raw texts, each with how unsure it is.

Components give their confidences in different ways, so each kind has a small class here. For
whatever gives none, such as spaCy's `ner` or a word list, the mistakes are estimated from the text.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from spacy.language import Language
from spacy.pipeline import (
    EntityRecognizer,
    EntityRuler,
    SpanCategorizer,
    SpanRuler,
    Tagger,
    TextCategorizer,
)
from spacy.tokens import Doc, Span
from spacy.util import filter_spans
from thinc.api import NumpyOps, to_numpy

from ..errors import CtxembError, check_choice
from ..pipeline.spancat import NestedSpanTagger
from ..pipeline.switches import check_reads_single_texts
from ..pipeline.tagger import SequenceTagger
from ..pipeline.targets import TokenTarget
from ..text.word_list import WordList
from .distillation.teacher import Teacher

# Opening a text costs a labeller about as much time as reading this many words.
_WORDS_PER_TEXT = 10
# Without confidences: the mistakes to expect in a guessed span, and in a name that has none.
_PER_SPAN, _PER_UNMARKED_NAME = 0.3, 0.5
_SPAN_FINDERS = EntityRecognizer, EntityRuler, SpanRuler, SpanCategorizer, NestedSpanTagger


class Mark(NamedTuple):
    """A label on the tokens from `start` up to `end`. A class is a label on all of them."""

    start: int
    end: int
    label: str


@dataclass(frozen=True)
class Guess:
    """What the pipeline makes of one Doc. The uncertainty is between 0 and 1."""

    doc: Doc
    marks: list[Mark]
    uncertainty: float


@dataclass
class Guesser(ABC):
    """Gives Docs that `nlp` has tokenised their first labels.

    name: of the component, the model or the list. labels: all that it is known to give.
    """

    nlp: Language
    name: str
    labels: tuple[str, ...]
    annotation: str
    multilabel: bool = False

    @abstractmethod
    def __call__(self, docs: list[Doc]) -> list[Guess]:
        """A guess for each Doc."""


class _Component(Guesser):
    """Runs a pipeline, and reads the answers and confidences of one of its components."""

    def __init__(self, nlp: Language, name: str, annotation: str) -> None:
        pipe: Any = nlp.get_pipe(name)
        super().__init__(nlp, name, tuple(pipe.labels), annotation)
        self.pipe = pipe

    def __call__(self, docs: list[Doc]) -> list[Guess]:
        """The components after this one are not run."""
        others = self.nlp.pipe_names[self.nlp.pipe_names.index(self.name) :]
        return list(self._guess(list(self.nlp.pipe(docs, disable=others))))

    @abstractmethod
    def _guess(self, docs: list[Doc]) -> Iterator[Guess]:
        """docs: as the earlier components have left them."""


class _Classifier(_Component):
    def __init__(self, nlp: Language, name: str) -> None:
        super().__init__(nlp, name, "categories")
        self.multilabel = bool(self.pipe.support_missing_values)

    def _guess(self, docs: list[Doc]) -> Iterator[Guess]:
        for doc in self.pipe.pipe(docs):
            yield _of_classes(
                doc, {label: doc.cats[label] for label in self.labels}, self.multilabel
            )


class _OurTagger(_Component):
    """`ctxemb_tagger` leaves the probability of each word's tag on the token."""

    def __init__(self, nlp: Language, name: str) -> None:
        super().__init__(nlp, name, "spans")
        if isinstance(self.pipe.target, TokenTarget):
            self.annotation = "tags"

    def _guess(self, docs: list[Doc]) -> Iterator[Guess]:
        target = self.pipe.target
        for doc in self.pipe.pipe(docs):
            if isinstance(target, TokenTarget):
                marks = _tags_of(doc, target.attribute)
            else:
                marks = _marks_of(target.annotation(doc)[0], self.labels)
            scores = [token._.get(self.pipe.score_attr) for token in doc]
            mistakes = sum(1 - score for score in scores if score is not None)
            yield Guess(doc, marks, _per_word(mistakes, doc))


class _SpacyTagger(_Component):
    """spaCy's `tagger` keeps no probabilities, so they are taken from its model."""

    def __init__(self, nlp: Language, name: str) -> None:
        super().__init__(nlp, name, "tags")

    def _guess(self, docs: list[Doc]) -> Iterator[Guess]:
        for doc, array in zip(docs, self.pipe.model.predict(docs), strict=True):
            scores = to_numpy(array)  # type: ignore[no-untyped-call]
            if scores.min() < 0 or not np.allclose(scores.sum(axis=1), 1, atol=1e-3):
                scores = NumpyOps().softmax(scores)  # By default the model skips this step.
            words = [token.i for token in doc if not token.is_space]
            marks = [Mark(i, i + 1, self.labels[scores[i].argmax()]) for i in words]
            yield Guess(doc, marks, _per_word((1 - scores[words].max(axis=1)).sum(), doc))


@dataclass(kw_only=True)
class _Annotator(Guesser):
    """Reads whatever `run` leaves on the Docs."""

    run: Callable[[list[Doc]], Iterable[Doc]]
    spans_key: str | None = None

    def __call__(self, docs: list[Doc]) -> list[Guess]:
        return list(map(self._guess, self.run(docs)))

    def _guess(self, doc: Doc) -> Guess:
        if self.annotation == "categories":
            return _of_classes(doc, doc.cats, self.multilabel)
        if self.annotation == "tags":
            marks = _tags_of(doc, "tag") or _tags_of(doc, "pos")
            hard = sum(not (token.is_stop or token.is_punct or token.is_space) for token in doc)
            return Guess(doc, marks, _per_word(_PER_SPAN * hard, doc))
        spans: Sequence[Span] = doc.ents
        if self.spans_key is not None:
            spans = filter_spans(doc.spans.get(self.spans_key, ()))
        marks = [Mark(span.start, span.end, span.label_) for span in spans if span.label_]
        mistakes = _PER_SPAN * len(marks) + _PER_UNMARKED_NAME * _unmarked_names(doc, marks)
        return Guess(doc, marks, _per_word(mistakes, doc))


def guesser_of_word_list(nlp: Language, word_list: WordList) -> Guesser:
    """The list's longest matches are the guesses."""

    def run(docs: list[Doc]) -> list[Doc]:
        is_cased = word_list.is_cased_in(docs)
        for doc in docs:
            matches = word_list.longest(doc, as_written=is_cased)
            doc.set_ents([Span(doc, *match) for match in matches])
        return docs

    return _Annotator(nlp, "the word list", tuple(word_list.labels), "spans", run=run)


def guesser_of_teacher(teacher: Teacher) -> Guesser:
    """For a Hugging Face model."""
    facts = teacher.name, tuple(teacher.labels), teacher.annotation, teacher.is_multilabel
    return _Annotator(teacher.nlp, *facts, run=teacher.label)


def choose_guesser(nlp: Language, component: str | None = None) -> Guesser:
    """For the named component. By default for the last of ours, or else the last that labels."""
    check_reads_single_texts(nlp, "suggest")
    if not nlp.pipe_names:
        raise CtxembError("The pipeline has no components, so it guesses nothing.")
    if component is None:
        known = [n for n, pipe in nlp.pipeline if _kind_of(pipe) or isinstance(pipe, _SPAN_FINDERS)]
        ours = [name for name in known if nlp.get_pipe_meta(name).factory.startswith("ctxemb")]
        component = (ours or known or nlp.pipe_names)[-1]
    check_choice("--component", component, nlp.pipe_names)
    if kind := _kind_of(nlp.get_pipe(component)):
        return kind(nlp, component)
    return _guesser_without_confidences(nlp, component)


def _guesser_without_confidences(nlp: Language, name: str) -> Guesser:
    """A component of the user's own may set anything, so a sample text shows what that is."""
    end, pipe = nlp.pipe_names.index(name) + 1, nlp.get_pipe(name)
    run = partial(nlp.pipe, disable=nlp.pipe_names[end:])
    (sample,) = run(["A sample."])
    if not isinstance(pipe, _SPAN_FINDERS):
        if sample.cats:
            multilabel = not np.isclose(sum(sample.cats.values()), 1, atol=1e-3)
            return _Annotator(nlp, name, tuple(sample.cats), "categories", multilabel, run=run)
        if sample.has_annotation("TAG") or sample.has_annotation("POS"):
            return _Annotator(nlp, name, (), "tags", run=run)
    if key := getattr(pipe, "key", None):
        return _Annotator(
            nlp, name, tuple(getattr(pipe, "labels", ())), "spans", run=run, spans_key=key
        )
    finders = [each for _, each in nlp.pipeline[:end] if isinstance(each, _SPAN_FINDERS)]
    labels = tuple(dict.fromkeys(label for each in finders for label in each.labels))
    key = None if finders else next(iter(sample.spans), None)
    return _Annotator(nlp, name, labels, "spans", run=run, spans_key=key)


def _kind_of(pipe: Any) -> Callable[[Language, str], Guesser] | None:
    """spaCy's `ner` is left out: the scores of its beam say little about its mistakes."""
    if not getattr(pipe, "labels", None):
        return None
    if isinstance(pipe, SequenceTagger):
        return _OurTagger
    if isinstance(pipe, TextCategorizer):
        return _Classifier
    return _SpacyTagger if type(pipe) is Tagger else None  # Its subclasses predict other things.


def _of_classes(doc: Doc, scores: Mapping[str, float], multilabel: bool) -> Guess:
    """A classifier is unsure when two answers are about equally likely."""
    if multilabel:
        chosen = [label for label, score in scores.items() if score >= 0.5]
        margin = min((abs(2 * score - 1) for score in scores.values()), default=0.0)
    else:
        chosen = sorted(scores, key=scores.__getitem__, reverse=True)[:1]
        first, second = sorted([*scores.values(), 0.0, 0.0], reverse=True)[:2]
        margin = first - second
    return Guess(doc, [Mark(0, len(doc), label) for label in chosen], 1 - min(1.0, float(margin)))


def _unmarked_names(doc: Doc, marks: Sequence[Mark]) -> int:
    """The runs of capitalised words that follow a word in lower case, and are in no mark."""
    marked = {token for mark in marks for token in range(mark.start, mark.end)}
    return sum(
        token.text[0].isupper() and before.is_lower and not token.is_stop and token.i not in marked
        for before, token in pairwise(doc)
    )


def _per_word(mistakes: float, doc: Doc) -> float:
    """The mistakes to expect for the effort of reading the text.

    Their sum would always favour the longest texts, and their mean texts of a single word.
    """
    return min(1.0, float(mistakes) / (len(doc) + _WORDS_PER_TEXT))


def _marks_of(spans: Sequence[Span], labels: Sequence[str]) -> list[Mark]:
    """Labels that only an earlier component knows are not the ones being collected."""
    return [Mark(span.start, span.end, span.label_) for span in spans if span.label_ in labels]


def _tags_of(doc: Doc, attribute: str) -> list[Mark]:
    tags = [(token.i, getattr(token, f"{attribute}_")) for token in doc if not token.is_space]
    return [Mark(i, i + 1, tag) for i, tag in tags if tag]
