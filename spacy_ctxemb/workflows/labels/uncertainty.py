"""A first guess at the labels of raw texts, each with how unsure it is.

Components give their confidences in different ways, so each kind has a function here that reads
them. For whatever gives none, such as spaCy's `ner` or a word list, the mistakes are estimated
from the text.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from spacy import pipeline as stock
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans
from thinc.api import NumpyOps, to_numpy

from ...errors import CtxembError, check_choice
from ...pipeline.spancat import NestedSpanTagger
from ...pipeline.switches import check_reads_single_texts
from ...pipeline.tagger import SequenceTagger
from ...pipeline.targets import TokenTarget
from ...text.word_list import WordList
from ..distill.teacher import Teacher

# Opening a text costs a labeller about as much time as reading this many words.
_WORDS_PER_TEXT = 10
# Without confidences: the mistakes to expect in a guessed span, and in a name that has none.
_PER_SPAN, _PER_UNMARKED_NAME = 0.3, 0.5
_SPAN_FINDERS = (
    stock.EntityRecognizer,
    stock.EntityRuler,
    stock.SpanRuler,
    stock.SpanCategorizer,
    NestedSpanTagger,
)


class Mark(NamedTuple):
    """A label on the tokens from `start` up to `end`. A class is a label on all of them."""

    start: int
    end: int
    label: str


class Guess(NamedTuple):
    """What the pipeline makes of one Doc. The uncertainty is between 0 and 1."""

    doc: Doc
    marks: list[Mark]
    uncertainty: float


@dataclass(frozen=True)
class Guesser:
    """Gives Docs that `nlp` has tokenised their first labels.

    name: of the component, the model or the list. labels: all that it is known to give.
    task: the name of one whose data looks like these labels.
    run: annotates the Docs. read: gives the guess for each Doc that `run` has left.
    """

    nlp: Language
    name: str
    task: str
    labels: Sequence[str]
    run: Callable[[list[Doc]], Iterable[Doc]]
    read: Callable[[list[Doc]], Iterator[Guess]]
    multilabel: bool = False

    def __call__(self, docs: list[Doc]) -> list[Guess]:
        """A guess for each Doc."""
        return list(self.read(list(self.run(docs))))


def guesser_of_word_list(nlp: Language, word_list: WordList) -> Guesser:
    """The list's longest matches are the guesses."""

    def run(docs: list[Doc]) -> list[Doc]:
        is_cased = word_list.is_cased_in(docs)
        for doc in docs:
            matches = word_list.longest(doc, as_written=is_cased)
            doc.set_ents([Span(doc, *match) for match in matches])
        return docs

    return Guesser(nlp, "the word list", "ner", word_list.labels, run, _plain_spans)


def guesser_of_teacher(teacher: Teacher) -> Guesser:
    """For a Hugging Face model."""
    make = partial(Guesser, teacher.nlp, teacher.name, teacher.task.name, teacher.labels)
    if teacher.classes:
        read = partial(_classes, multilabel=teacher.is_multilabel)
        return make(teacher.label, read, teacher.is_multilabel)
    return make(teacher.label, _plain_spans if teacher.finds_spans else _plain_tags)


def guesser_of_pipeline(nlp: Language, name: str | None = None) -> Guesser:
    """For the named component. By default for the last of ours, or else the last that labels."""
    check_reads_single_texts(nlp, "suggest")
    if not nlp.pipe_names:
        raise CtxembError("The pipeline has no components, so it guesses nothing.")
    if name is None:
        known = [n for n, p in nlp.pipeline if _has_confidences(p) or isinstance(p, _SPAN_FINDERS)]
        ours = [each for each in known if nlp.get_pipe_meta(each).factory.startswith("ctxemb")]
        name = (ours or known or nlp.pipe_names)[-1]
    check_choice("--component", name, nlp.pipe_names)
    pipe: Any = nlp.get_pipe(name)
    later = nlp.pipe_names[nlp.pipe_names.index(name) + 1 :]
    make, run = partial(Guesser, nlp, name), partial(nlp.pipe, disable=later)

    if _has_confidences(pipe):
        if isinstance(pipe, stock.TextCategorizer):
            multilabel = bool(pipe.support_missing_values)
            read = partial(_classes, multilabel=multilabel, labels=pipe.labels)
            return make("textcat", pipe.labels, run, read, multilabel)
        if isinstance(pipe, SequenceTagger):
            task = "pos" if isinstance(pipe.target, TokenTarget) else "ner"
            return make(task, pipe.labels, run, partial(_our_tags, pipe))
        run = partial(nlp.pipe, disable=[name, *later])
        return make("pos", pipe.labels, run, partial(_spacy_tags, pipe))

    # A component of the user's own may set anything, so a sample text shows what that is.
    (sample,) = run(["A sample."])
    if not isinstance(pipe, _SPAN_FINDERS):
        if sample.cats:
            multilabel = not np.isclose(sum(sample.cats.values()), 1, atol=1e-3)
            read = partial(_classes, multilabel=multilabel)
            return make("textcat", list(sample.cats), run, read, multilabel)
        if sample.has_annotation("TAG") or sample.has_annotation("POS"):
            return make("pos", (), run, _plain_tags)
    if key := getattr(pipe, "key", None):
        return make("ner", getattr(pipe, "labels", ()), run, partial(_plain_spans, key=key))
    finders = [p for n, p in nlp.pipeline if n not in later and isinstance(p, _SPAN_FINDERS)]
    labels = [label for finder in finders for label in finder.labels]
    key = None if finders else next(iter(sample.spans), None)
    return make("ner", labels, run, partial(_plain_spans, key=key))


def _has_confidences(pipe: Any) -> bool:
    """spaCy's `ner` is left out: the scores of its beam say little about its mistakes."""
    is_tagger = type(pipe) is stock.Tagger  # Its subclasses predict other things.
    is_known = is_tagger or isinstance(pipe, SequenceTagger | stock.TextCategorizer)
    return is_known and bool(pipe.labels)


def _classes(docs: list[Doc], multilabel: bool, labels: Sequence[str] = ()) -> Iterator[Guess]:
    """A classifier is unsure when two answers are about equally likely."""
    for doc in docs:
        scores = {label: doc.cats[label] for label in labels} or doc.cats
        if multilabel:
            chosen = [label for label, score in scores.items() if score >= 0.5]
            margin = min((abs(2 * score - 1) for score in scores.values()), default=0.0)
        else:
            chosen = sorted(scores, key=scores.__getitem__, reverse=True)[:1]
            first, second = sorted([*scores.values(), 0.0, 0.0], reverse=True)[:2]
            margin = first - second
        yield Guess(doc, [Mark(0, len(doc), c) for c in chosen], 1 - min(1.0, float(margin)))


def _our_tags(pipe: SequenceTagger, docs: list[Doc]) -> Iterator[Guess]:
    """`ctxemb_tagger` leaves the probability of each word's tag on the token."""
    for doc in docs:
        if isinstance(pipe.target, TokenTarget):
            marks = _tags_of(doc, pipe.target.attribute)
        else:
            # Labels that only an earlier component knows are not the ones being collected.
            spans = pipe.target.annotation(doc)[0]
            marks = [Mark(s.start, s.end, s.label_) for s in spans if s.label_ in pipe.labels]
        scores = [token._.get(pipe.score_attr) for token in doc]
        yield _guess(doc, marks, sum(1 - score for score in scores if score is not None))


def _spacy_tags(pipe: Any, docs: list[Doc]) -> Iterator[Guess]:
    """spaCy's `tagger` keeps no probabilities, so its model is run here in its place."""
    for doc, array in zip(docs, pipe.model.predict(docs), strict=True):
        scores = to_numpy(array)  # type: ignore[no-untyped-call]
        if scores.min() < 0 or not np.allclose(scores.sum(axis=1), 1, atol=1e-3):
            scores = NumpyOps().softmax(scores)  # By default the model skips this step.
        words = [token.i for token in doc if not token.is_space]
        marks = [Mark(i, i + 1, pipe.labels[scores[i].argmax()]) for i in words]
        yield _guess(doc, marks, (1 - scores[words].max(axis=1)).sum())


def _plain_tags(docs: list[Doc]) -> Iterator[Guess]:
    for doc in docs:
        hard = sum(not (token.is_stop or token.is_punct or token.is_space) for token in doc)
        yield _guess(doc, _tags_of(doc, "tag") or _tags_of(doc, "pos"), _PER_SPAN * hard)


def _plain_spans(docs: list[Doc], key: str | None = None) -> Iterator[Guess]:
    """key: of the span group to read in place of `doc.ents`."""
    for doc in docs:
        spans = doc.ents if key is None else filter_spans(doc.spans.get(key, ()))
        marks = [Mark(span.start, span.end, span.label_) for span in spans if span.label_]
        mistakes = _PER_SPAN * len(marks) + _PER_UNMARKED_NAME * _unmarked_names(doc, marks)
        yield _guess(doc, marks, mistakes)


def _unmarked_names(doc: Doc, marks: Sequence[Mark]) -> int:
    """The runs of capitalised words that follow a word in lower case, and are in no mark."""
    marked = {token for mark in marks for token in range(mark.start, mark.end)}
    return sum(
        token.text[0].isupper() and before.is_lower and not token.is_stop and token.i not in marked
        for before, token in pairwise(doc)
    )


def _guess(doc: Doc, marks: list[Mark], mistakes: float) -> Guess:
    """The uncertainty is the mistakes to expect, for the effort of reading the text.

    Their sum would always favour the longest texts, and their mean texts of a single word.
    """
    return Guess(doc, marks, min(1.0, float(mistakes) / (len(doc) + _WORDS_PER_TEXT)))


def _tags_of(doc: Doc, attribute: str) -> list[Mark]:
    tags = [(token.i, getattr(token, f"{attribute}_")) for token in doc if not token.is_space]
    return [Mark(i, i + 1, tag) for i, tag in tags if tag]
