"""Labelled data: reading it, checking that it can be learned, and dividing it."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ...corpora.classes import drop_zero_cats
from ...corpora.options import ReadOptions
from ...corpora.reader import Data, read_docs
from ...errors import CtxembError, warn
from ...io.tables import plain_name
from ...io.terminal import progress_bar
from ...tasks.task import Task
from ...templates.plan import Plan
from .splitting import hold_out, k_folds

# With fewer, a whole document would be too large a share of the data to hold out.
_LEAST_DOCUMENTS = 5
# The dev data is a fifth of a small corpus, but need not be much more than this many words.
_DEV_WORDS, _DEV_SHARES = 20_000, (0.05, 0.2)

# The data to train on, and the data that is held out.
Fold = tuple["LabelledData", "LabelledData"]


@dataclass(frozen=True)
class LabelledData:
    """The annotated Docs of a task.

    documents: for each Doc, the key of its source document.
    is_multilabel: whether a text may have several categories, or none.
    """

    task: Task
    docs: list[Doc]
    documents: Sequence[Hashable]
    is_multilabel: bool = False

    @classmethod
    def read(
        cls, task: Task, data: Data, nlp: Language, options: ReadOptions, progress: bool = False
    ) -> "LabelledData":
        """Read a file or data in memory, and cut long documents between their sentences."""
        found = read_docs(data, nlp, options)
        found = progress_bar("Reading" if progress else None, found, unit=" documents")
        whole = [doc for doc in found if len(doc)]
        if not whole:
            raise CtxembError("The data holds no text.")
        parts = list(task.divide(whole))
        docs, documents = [doc for doc, _ in parts], [key for _, key in parts]
        is_multilabel = options.multilabel
        if is_multilabel is None:
            sums = (sum(doc.cats.values()) for doc in docs if doc.cats)
            is_multilabel = task.has_classes and any(total != 1 for total in sums)
        if not is_multilabel:
            docs = list(drop_zero_cats(docs))
        return cls(task, docs, documents, is_multilabel)

    @property
    def counts(self) -> Counter[str]:
        """How often each label is annotated."""
        return Counter(x for doc in self.docs for x in self.task.labels_of(doc))

    @property
    def words(self) -> int:
        """The number of tokens, which is also what a batch's size counts."""
        return sum(map(len, self.docs))

    def with_docs(self, docs: list[Doc]) -> "LabelledData":
        """Other Docs for the same task, each of them a document."""
        return replace(self, docs=docs, documents=range(len(docs)))

    def sized_plan(self, plan: Plan) -> Plan:
        """The plan, for this data's task and size."""
        words = self.words or None
        return replace(plan, task=self.task, multilabel=self.is_multilabel, words=words)

    def light_plan(self, plan: Plan) -> Plan:
        """A light model of this data by itself, over the pretrained vectors that a plan names."""
        # A misspelt label is in only one fold, and must get a probability there too.
        labels = sorted({*self.counts, *(label for doc in self.docs for label in doc.cats)})
        light = Plan(self.task, plan.preset, plan.language, max_steps=plan.max_steps, light=True)
        light = replace(light, transformer=plan.transformer, vectors=plan.vectors)
        # Balanced classes would trade plain probabilities for a better score.
        return self.sized_plan(replace(light, labels=labels, balance=False))

    def hold_out(self, seed: int) -> list[Fold]:
        """One fold, with a part of the data held out. A tiny corpus may have none."""
        if not self.docs:
            return []
        share = float(np.clip(_DEV_WORDS / self.words, *_DEV_SHARES))
        documents = self._kept_together(_LEAST_DOCUMENTS)
        train, held = hold_out(self.docs, self.task, share, documents=documents, seed=seed)
        return [(self.at(train), self.at(held))] if held else []

    def folds(self, k: int, seed: int) -> list[Fold]:
        """For each fold, the training data and the data that it holds out."""
        folds = k_folds(self.docs, self.task, k, documents=self._kept_together(k), seed=seed)
        return [(self.at(train), self.at(held)) for train, held in folds]

    def at(self, positions: list[int]) -> "LabelledData":
        """The Docs at these positions."""
        docs, documents = [self.docs[i] for i in positions], [self.documents[i] for i in positions]
        return replace(self, docs=docs, documents=documents)

    def _kept_together(self, least: int) -> Sequence[Hashable] | None:
        count = len(set(self.documents))
        if count >= least or count == len(self.docs):
            return self.documents
        warn(
            f"The data has only {count} {'documents' if count > 1 else 'document'}, so passages "
            "are held out instead of whole documents. The model will score lower on new documents."
        )
        return None

    def check_learnable(self, classes: Collection[str] = ()) -> None:
        """Refuse data that could teach only one answer, even with the named `classes`."""
        if not (labels := set(self.counts)):
            raise CtxembError(
                f"The data has no labels for --task {self.task.name}. Check the task, and --column."
            )
        taught = labels.intersection(label for doc in self.docs for label in doc.cats)
        spellings = {plain_name(label): label for label in taught}
        for name in sorted(set(classes) - taught):
            if plain_name(name) in spellings:
                raise CtxembError(
                    f"The class {name!r} is spelled {spellings[plain_name(name)]!r} in the data, "
                    "so they would be two classes. Spell them alike."
                )
        label = min(taught or labels)
        if len(taught.union(classes)) == 1 and all(doc.cats.get(label) for doc in self.docs):
            raise CtxembError(
                f"Every text has the label {label!r}. A classifier also needs texts of another "
                "class, to learn where this one ends."
            )
