"""Training a model further on new data, without letting it forget the labels that the data lacks.

Data that was annotated for a new label says nothing of the old ones, and a model would take that
silence for a no. So the old model first labels the new texts, and the new model learns both its
answers and the annotation. This is "learning without forgetting" (Li and Hoiem 2016).

A stray example does not show that a label was annotated throughout. So a label counts as left out
whenever the old model finds it far more often than the data marks it.

Where a text has exactly one class, data that is all of a new class holds no trace of the old ones.
Then a model with prototypes only moves those, and any other model cannot be updated.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from spacy.language import Language
from spacy.pipeline import TextCategorizer
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import minibatch

from ...corpora.reader import unannotated
from ...errors import CtxembError
from ...layers.heads.classifier import ClassifierOptions
from ...layers.heads.tagger_head import UNKNOWN_TAG
from ...layers.options import find_options
from ...layers.shim import shim_of
from ...pipeline.soft_tags import set_soft_tags
from ...pipeline.tagger import SequenceTagger
from ...pipeline.targets import EntityTarget, TokenTarget
from ...pipeline.textcat import TextClassifier
from ...text.languages import load_pipeline
from ...text.tags import OUTSIDE, span_labels
from .data import LabelledData
from .fitting import read_examples

_BATCH_DOCS = 256
# A new label starts from nothing, so the head learns this many times faster than the layers below
# it, whose gentle rate protects the old labels.
_HEAD_RATE = 6.0
# Training forgets an exclusive class that has fewer texts than this, beside a far larger one.
_LEAST_TEXTS, _FAR_LARGER = 5, 3
# A label is left out if the old model finds this many unmarked examples for each marked one. With
# fewer, a third of them are marked, which is enough for the new model to go on finding them.
_UNMARKED_RATIO = 2.0
# Fewer unmarked examples than this may all be mistakes of the old model.
_LEAST_UNMARKED = 3.0


class Update:
    """What new data adds to a trained component, and what it leaves out.

    added: the labels that only the data has. lacking: the component's that the data leaves out.
    """

    def __init__(self, old: Language, name: str, data: LabelledData) -> None:
        self._old, self._name, self._pipe = old, name, _component(old, name)
        self._is_exclusive = isinstance(self._pipe, TextClassifier) and self._pipe.is_exclusive
        known, annotated = set(self._pipe.labels), self._annotated(data)
        self.added = sorted(annotated - known)
        self.lacking = sorted((known - annotated) | self._mostly_unmarked(data, _LEAST_UNMARKED))
        if self.lacking and self._is_exclusive and not getattr(self._pipe, "has_prototypes", False):
            raise CtxembError(
                f"The data has few or no texts of the classes {', '.join(self.lacking)}, and this "
                f"model would forget them. Add at least {_LEAST_TEXTS} texts of each, or train a "
                "new model on all of your data."
            )

    def can_tune(self, dev: LabelledData) -> bool:
        """Dev data that is short of a class would favour the model that has forgotten it best."""
        return not (self._is_exclusive and self._scarce(dev).intersection(self.lacking))

    def _scarce(self, data: LabelledData) -> set[str]:
        """The old exclusive classes that have no texts, or only strays."""
        sizes = data.counts
        least = min(_LEAST_TEXTS, max(sizes.values(), default=1) / _FAR_LARGER)
        return {label for label in self._pipe.labels if sizes[label] < least}

    def _annotated(self, data: LabelledData) -> set[str]:
        """In multi-label data, a no to a label is annotation too."""
        refused = {label for doc in data.docs for label in doc.cats if data.is_multilabel}
        return refused.union(data.counts)

    def _mostly_unmarked(self, data: LabelledData, least: float) -> set[str]:
        """The labels that the old model finds far more often than the data marks them.

        Each find counts with its confidence, so a model that is unsure of new text has less say.
        """
        target = getattr(self._pipe, "target", None)
        if self._is_exclusive:
            return self._scarce(data)
        if isinstance(target, TokenTarget):
            return set()
        unmarked: dict[str, float] = defaultdict(float)
        for doc, found in zip(data.docs, self._predict(data.docs), strict=True):
            if isinstance(self._pipe, SequenceTagger) and isinstance(target, EntityTarget):
                for span in _free_spans(doc, target.annotation(found)[0]):
                    unmarked[span.label_] += span._.get(self._pipe.score_attr) or 0.0
            else:
                for label in self._pipe.labels:
                    if doc.cats.get(label) == 0 and found.cats[label] >= 0.5:
                        unmarked[label] += found.cats[label]
        marked = data.counts
        return {
            label
            for label, count in unmarked.items()
            if count > max(least, _UNMARKED_RATIO * marked[label]) and label in self._pipe.labels
        }

    def examples(self, nlp: Language, docs: Sequence[Doc]) -> list[Example]:
        """Add the new labels to a copy of the old pipeline, and return its training examples."""
        pipe, examples = _component(nlp, self._name), read_examples(nlp, docs, "corpora.train")
        if isinstance(pipe, TextClassifier) and pipe.has_prototypes:
            only_moves = self._is_exclusive and bool(self.lacking)
            moved = {*self.added, *(set(pipe.labels) - set(self.lacking) if only_moves else ())}
            if moved:
                pipe.move_classes(examples, moved, nlp)
            if only_moves:
                return []
        for label in self.added:
            pipe.add_label(label)
            shim_of(pipe.model).lr_scale = _HEAD_RATE
        for batch in minibatch(examples if self.lacking else [], _BATCH_DOCS):  # type: ignore[no-untyped-call]
            if isinstance(pipe, SequenceTagger):
                _fill_tags(pipe, batch, self.lacking)
            else:
                references = [example.reference for example in batch]
                for doc, found in zip(references, self._predict(references), strict=True):
                    doc.cats = _with_the_higher(doc.cats, {x: found.cats[x] for x in self.lacking})
        return examples

    def finish(self, nlp: Language) -> None:
        """Give the head its usual learning rate again, in case the user trains it further."""
        shim_of(_component(nlp, self._name).model).lr_scale = 1.0

    def fill_dev(self, dev: LabelledData) -> tuple[LabelledData, list[str]]:
        """The dev data with the old model's answers for the labels that it lacks too, and those.

        Otherwise every such answer would count as a mistake, and the best model would be the one
        that has forgotten most. Where a text or a token has one label, nothing is left to fill.
        """
        complete = self._annotated(dev) - self._mostly_unmarked(dev, 0.0) if self.lacking else ()
        labels = sorted(set(self.lacking).difference(complete))
        target = getattr(self._pipe, "target", None)
        if not labels or self._is_exclusive or isinstance(target, TokenTarget):
            return dev, []
        docs = [doc.copy() for doc in dev.docs]
        for doc, found in zip(docs, self._predict(docs), strict=True):
            if isinstance(target, EntityTarget):
                _add_spans(doc, [s for s in target.annotation(found)[0] if s.label_ in labels])
            else:
                old = {label: float(found.cats[label] >= 0.5) for label in labels}
                doc.cats = _with_the_higher(doc.cats, old)
        return replace(dev, docs=docs), labels

    def _predict(self, docs: Sequence[Doc]) -> list[Doc]:
        return list(self._old.pipe(unannotated(doc, True, self._old.vocab) for doc in docs))


def with_our_classifier(name: str) -> str | Language:
    """A pipeline's name, or a copy of it in which `ctxemb_textcat` runs our classifier models.

    Such a model may have been trained under spaCy's `textcat`, which cannot learn probabilities.
    """
    changes = {
        f"components.{own}.{key}": value
        for own, pipe in load_pipeline(name).components
        if isinstance(pipe, TextCategorizer) and not isinstance(pipe, TextClassifier)
        if find_options(pipe.model, ClassifierOptions)
        for key, value in (("factory", "ctxemb_textcat"), ("scorer", None))
    }
    return load_pipeline(name, config=changes) if changes else name


def last_classifier(nlp: Language) -> TextClassifier | None:
    """The classifier that would be updated."""
    return next((p for _, p in reversed(nlp.components) if isinstance(p, TextClassifier)), None)


def _component(nlp: Language, name: str) -> SequenceTagger | TextClassifier:
    pipe = nlp.get_pipe(name)
    assert isinstance(pipe, SequenceTagger | TextClassifier)  # The plan chose it.
    return pipe


def _with_the_higher(gold: dict[str, float], old: dict[str, float]) -> dict[str, float]:
    """The old model fills in its labels, but does not take back one that the data gives."""
    return gold | {label: max(value, gold.get(label, 0.0)) for label, value in old.items()}


def _free_spans(doc: Doc, spans: Sequence[Span]) -> list[Span]:
    """Of the spans of a Doc with the same tokens, those that touch none of this Doc's entities."""
    return [span for span in spans if not any(t.ent_type for t in doc[span.start : span.end])]


def _add_spans(doc: Doc, spans: Sequence[Span]) -> None:
    """Make entities of the spans of a Doc with the same tokens, except where there are some."""
    free = _free_spans(doc, spans)
    doc.set_ents([Span(doc, s.start, s.end, s.label_) for s in free], default="unmodified")


def _fill_tags(tagger: SequenceTagger, examples: Sequence[Example], lacking: list[str]) -> None:
    """Give each example soft tags: its annotation, and the tagger's belief where that is silent."""
    tags = tagger.tags
    is_open = np.array([bool(set(span_labels([tag])).intersection(lacking)) for tag in tags])
    outside = None if isinstance(tagger.target, TokenTarget) else tags.index(OUTSIDE)
    beliefs = tagger.tag_probabilities(example.predicted for example in examples)
    golds = tagger.gold_tag_numbers(examples)
    for example, belief, gold in zip(examples, beliefs, golds, strict=True):
        soft = np.where(gold[:, None] == UNKNOWN_TAG, belief, gold[:, None] == np.arange(len(tags)))
        if outside is not None:
            # Outside the annotated spans, only a label that the data lacks may still be right.
            rows = gold == outside
            soft[rows] = belief[rows] * is_open
            soft[rows, outside] = 1 - soft[rows].sum(axis=1)
        set_soft_tags(example.reference, tags, soft.clip(0, 1))
