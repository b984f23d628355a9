"""A pipeline's predictions for raw texts, each with how unsure the pipeline is.

Components give their confidences in different ways, so each kind has a small class here.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from spacy.language import Language
from spacy.pipeline import EntityRecognizer, Tagger, TextCategorizer
from spacy.tokens import Doc, Span
from thinc.api import NumpyOps, to_numpy

from ..errors import CtxembError, check_choice
from ..pipeline.switches import check_reads_single_texts
from ..pipeline.tagger import SequenceTagger
from ..pipeline.targets import TokenTarget
from ..tasks import Annotation

# Opening a text costs a labeller about as much time as reading this many words.
_WORDS_PER_TEXT = 10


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


class Guesser(ABC):
    """Runs a pipeline, and reads the answers and confidences of one of its components."""

    annotation: Annotation

    def __init__(self, nlp: Language, name: str) -> None:
        self.nlp, self.name = nlp, name
        pipe: Any = nlp.get_pipe(name)
        self.pipe, self.labels = pipe, tuple[str, ...](pipe.labels)
        self.multilabel = False

    def __call__(self, docs: Sequence[Doc]) -> list[Guess]:
        """The components after this one are not run."""
        others = self.nlp.pipe_names[self.nlp.pipe_names.index(self.name) :]
        return list(self._guess(list(self.nlp.pipe(docs, disable=others))))

    @abstractmethod
    def _guess(self, docs: list[Doc]) -> Iterator[Guess]:
        """docs: as the earlier components have left them."""


class _Classifier(Guesser):
    """A classifier is unsure when two answers are about equally likely."""

    annotation = "categories"

    def __init__(self, nlp: Language, name: str) -> None:
        super().__init__(nlp, name)
        self.multilabel = bool(self.pipe.support_missing_values)

    def _guess(self, docs: list[Doc]) -> Iterator[Guess]:
        for doc in self.pipe.pipe(docs):
            scores = {label: float(doc.cats[label]) for label in self.labels}
            if self.multilabel:
                chosen = [label for label, score in scores.items() if score >= 0.5]
                margin = min(abs(2 * score - 1) for score in scores.values())
            else:
                first, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
                chosen, margin = [first], scores[first] - scores[second]
            yield Guess(doc, [Mark(0, len(doc), label) for label in chosen], 1 - margin)


class _OurTagger(Guesser):
    """`ctxemb_tagger` leaves the probability of each word's tag on the token."""

    def __init__(self, nlp: Language, name: str) -> None:
        super().__init__(nlp, name)
        self.annotation = "tags" if isinstance(self.pipe.target, TokenTarget) else "spans"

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


class _SpacyTagger(Guesser):
    """spaCy's `tagger` keeps no probabilities, so they are taken from its model."""

    annotation = "tags"

    def _guess(self, docs: list[Doc]) -> Iterator[Guess]:
        for doc, array in zip(docs, self.pipe.model.predict(docs), strict=True):
            scores = to_numpy(array)  # type: ignore[no-untyped-call]
            if scores.min() < 0 or not np.allclose(scores.sum(axis=1), 1, atol=1e-3):
                scores = NumpyOps().softmax(scores)  # By default the model skips this step.
            words = [token.i for token in doc if not token.is_space]
            marks = [Mark(i, i + 1, self.labels[scores[i].argmax()]) for i in words]
            yield Guess(doc, marks, _per_word((1 - scores[words].max(axis=1)).sum(), doc))


def choose_guesser(nlp: Language, component: str | None = None) -> Guesser:
    """For the named component. By default for the last of ours, or else the last that labels."""
    check_reads_single_texts(nlp, "suggest")
    kinds = {name: kind for name, pipe in nlp.pipeline if (kind := _kind_of(pipe))}
    if component is None:
        ours = [name for name in kinds if nlp.get_pipe_meta(name).factory.startswith("ctxemb")]
        # Whoever passes a pipeline that ends in `ner` hardly means the tagger before it.
        labelling = [n for n, p in nlp.pipeline if n in kinds or isinstance(p, EntityRecognizer)]
        component = next(reversed(ours or labelling), None)
    else:
        check_choice("--component", component, nlp.pipe_names)
    if component is None or component not in kinds:
        subject = component or f"The pipeline ({', '.join(nlp.pipe_names) or 'no components'})"
        raise CtxembError(
            f"{subject} gives no confidences for entities, tags or classes, which `suggest` needs. "
            "Train such a model on a first few labelled texts with `ctxemb train`"
            + f", or pass --component {' or '.join(kinds)}" * bool(kinds)
            + "."
        )
    return kinds[component](nlp, component)


def _kind_of(pipe: Any) -> type[Guesser] | None:
    """spaCy's `ner` is left out: the scores of its beam say little about its mistakes."""
    if not getattr(pipe, "labels", None):
        return None
    if isinstance(pipe, SequenceTagger):
        return _OurTagger
    if isinstance(pipe, TextCategorizer):
        return _Classifier
    return _SpacyTagger if type(pipe) is Tagger else None  # Its subclasses predict other things.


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
