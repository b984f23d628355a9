"""One run of training, on all of the labelled data or on a part of it."""

import functools
from dataclasses import replace

from spacy.language import Language
from spacy.tokens import Doc

from ...pipeline.class_evidence import ClassEvidence
from ...pipeline.parts import find_part
from ...pipeline.textcat import TextClassifier
from ...pipeline.word_lists import give_word_list, set_list_vote
from ...templates.plan import Plan
from ...text.class_phrases import class_phrases
from ...text.word_list import WordList
from .data import LabelledData
from .fitting import Fitted, FrozenVectors, Source, fit
from .inputs import Material
from .updating import Update
from .weak_labels import LIGHT_THRESHOLD, label_by_model, label_by_word_list


class Trainer:
    """Trains models by one plan, which share the output of their frozen layers.

    update: set if a component is trained further.
    """

    def __init__(self, material: Material, gpu_id: int, quiet: bool) -> None:
        self._material, self._gpu_id, self.quiet = material, gpu_id, quiet
        self.plan = plan = material.plan
        self.frozen_vectors = FrozenVectors()
        self.update = None
        if plan.base and plan.continues:
            self.update = Update(plan.base.nlp, plan.component, material.train)

    def run(self, data: LabelledData, title: str) -> Fitted:
        """Train one model, for the plan's full number of steps."""
        raw_docs, word_list = self._material.raw_docs, self._material.word_list
        if not (raw_docs and data.task.has_entities):
            return self._run_on_labels(data, title)
        if word_list is not None and not data.docs:
            return self._run_on_word_list(word_list, title)
        first = self._run_on_labels(data, f"{title}, without the raw text")
        if first.interrupted:
            return first
        added = label_by_model(first.nlp, self.plan.component, data.docs, raw_docs)
        del first
        if data.task.has_classes:
            # Raw text has no class, so a sentence whose words are all in doubt has no annotation.
            added = [doc for doc in added if doc.has_annotation("ENT_IOB")]
        both = data.with_docs([*data.docs, *added])
        # A plan for another size of data may have other layers, so it shares no vectors.
        return self._fit(both.sized_plan(self.plan), both, title, FrozenVectors())

    def _run_on_labels(self, data: LabelledData, title: str) -> Fitted:
        fitted = self._fit(self.plan, data, title, self.frozen_vectors)
        if self.update:
            self.update.finish(fitted.nlp)
        elif pipe := find_part(fitted.nlp, self.plan.component, TextClassifier):
            # Later runs take the model that this one chose, since they get its calibration.
            self.plan = replace(self.plan, prototypes=pipe.has_prototypes)
        return fitted

    def _run_on_word_list(self, word_list: WordList, title: str) -> Fitted:
        """Train a tagger on what the word list, and a light model of it, find in the raw text."""
        empty, vectors = self._material.train, FrozenVectors()
        shown = None if self.quiet else "Looking for names that the list lacks"

        def train_light(docs: list[Doc]) -> Language:
            light = replace(empty.with_docs(docs).light_plan(self.plan), threshold=LIGHT_THRESHOLD)
            fitted = fit(
                light.config(), docs, gpu_id=self._gpu_id, title=shown, frozen_vectors=vectors
            )
            if fitted.interrupted:
                raise KeyboardInterrupt
            return fitted.nlp

        found = label_by_word_list(word_list, self._material.raw_docs, train_light)
        data = empty.with_docs(found.docs)
        plan = replace(
            data.sized_plan(self.plan), labels=word_list.labels, threshold=found.threshold
        )
        fitted = self._fit(plan, data, title, FrozenVectors())
        set_list_vote(fitted.nlp.get_pipe(plan.component), found.weight, found.as_written)
        return fitted

    def _fit(self, plan: Plan, data: LabelledData, title: str, vectors: FrozenVectors) -> Fitted:
        source: Source = data.docs
        if update := self.update:
            source = functools.cache(lambda nlp: update.examples(nlp, data.docs))
        return fit(
            plan.config(),
            source,
            gpu_id=self._gpu_id,
            title=None if self.quiet else title,
            before_init=functools.partial(self._give_classes, data),
            prepare=self._give_word_list,
            frozen_vectors=vectors,
        )

    def _give_classes(self, data: LabelledData, nlp: Language) -> None:
        if not (pipe := find_part(nlp, self.plan.component, TextClassifier)):
            return
        classes = dict(self._material.classes)
        # A fold may hold out all texts of a class. It must then do without the class, and not be
        # refused, unless its model can learn it from its name.
        for name in self._material.train.counts.keys() - data.counts.keys():
            if not (pipe.has_prototypes and class_phrases([name], classes)):
                classes.pop(name, None)
        pipe.evidence = ClassEvidence(classes, self._material.raw_docs, progress=not self.quiet)

    def _give_word_list(self, nlp: Language) -> None:
        if (word_list := self._material.word_list) is not None:
            # Without labelled data, the labels were made from the list itself.
            hide = not self._material.train.docs and self.plan.task.has_entities
            give_word_list(nlp, self.plan.component, word_list, add_labels=True, hide=hide)
