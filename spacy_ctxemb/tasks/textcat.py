"""`--task textcat`: the classes of a text, in `doc.cats`."""

from collections.abc import Sequence
from dataclasses import replace

from spacy.language import Language
from spacy.pipeline import TextCategorizer
from spacy.tokens import Doc

from ..corpora.annotations import CLASSES
from ..pipeline.parts import all_parts
from ..text.pairs import is_pair, texts_of
from ..training.cats_scorer import lists_every_label
from .answers import Answer, Answers, Record
from .task import Block, Judge, Task
from .tuning import (
    BASE_SENTENCE_ENCODERS,
    LARGE_MODELS,
    SMALL_MODELS,
    SMALL_SENTENCE_ENCODERS,
    Recipe,
    Transformer,
    Tuning,
)

_RECIPE = Recipe(1200, words=130_000, dropout=0.2, rate=0.001, batch_words=800)


def _tuning(encoder: Transformer, other: Transformer, omitted: tuple[str, ...] = ()) -> Tuning:
    # A sentence encoder is trained too, and on a small corpus needs only about five passes.
    recipe = replace(_RECIPE, steps=900, least_batch_words=280, least_batches=160)
    usual = Tuning(recipe, other, omitted, sentence_encoder=encoder)
    # On much data fewer layers are trained, or it would take too long.
    return replace(usual, many=replace(usual, sentence_encoder=replace(encoder, fine_tune=2)))


class Classes(Task):
    """One label for each text, or any number of them."""

    name, annotation, score = "textcat", CLASSES, "cats_score"
    factories = "ctxemb_textcat", "textcat", "textcat_multilabel"
    component = template = "textcat"
    has_encoder, can_continue = False, True
    meta_scores = ("cats_score", "macro_f1"), ("cats_micro_f", "f1")
    lists_every_kind = False

    recipe = _RECIPE
    balanced = _tuning(
        Transformer(*SMALL_SENTENCE_ENCODERS, None, fine_tune=6, lr_scale=0.2),
        Transformer(*SMALL_MODELS, depth=4),
        # Beside a transformer's layers, characters only cost time where no word gets a label.
        omitted=("charcnn",),
    )
    accurate = _tuning(
        Transformer(*BASE_SENTENCE_ENCODERS, None, fine_tune=4, lr_scale=0.1),
        Transformer(*LARGE_MODELS, depth=None, layers=8),
    )
    fast = Tuning(recipe.for_student(dropout=0.1, locked_dropout=0.2))

    def is_done_by(self, block: Block) -> bool:
        """A classifier's model says whether it reads one text or two."""
        reads_pairs = ".TextPair." in str(block.get("model"))
        return super().is_done_by(block) and reads_pairs == self.reads_pairs

    def is_taught_by(self, pipe: object) -> bool:
        """Any classifier teaches the classes of single texts."""
        return isinstance(pipe, TextCategorizer) and not self.reads_pairs

    def gold(self, doc: Doc) -> Answers:
        """The labels that apply."""
        return {_on_text(doc, label): None for label, value in doc.cats.items() if value >= 0.5}

    def judge(self, nlp: Language, references: Sequence[Doc]) -> Judge:
        """Of several classifiers, only the last that knows most of the data's labels is judged."""
        labels = {label for doc in references for label, value in doc.cats.items() if value >= 0.5}
        pipes = [pipe for _, pipe in reversed(all_parts(nlp)) if isinstance(pipe, TextCategorizer)]
        pipe = max(pipes, key=lambda pipe: len(labels.intersection(pipe.labels)), default=None)
        own_labels = pipe.labels if pipe else ()
        threshold = pipe.cfg["threshold"] if pipe and pipe.support_missing_values else None
        is_complete = threshold is not None and lists_every_label(references)
        can_decline = hasattr(pipe, "coverage")

        def record(doc: Doc, gold: Doc) -> Record:
            cats = {label: doc.cats[label] for label in own_labels} or doc.cats
            chosen, is_answered = [], None
            if threshold is not None:
                likely = (label for label, value in cats.items() if value >= threshold)
                chosen = [label for label in likely if is_complete or label in gold.cats]
            elif cats and gold.cats:
                chosen = [max(cats, key=cats.__getitem__)]
                is_answered = doc._.ctxemb_label is not None if can_decline else None
            return Record(
                gold.text,
                self.gold(gold),
                {_on_text(gold, label): cats[label] for label in chosen},
                is_annotated=bool(gold.cats) or is_complete,
                is_answered=is_answered,
            )

        return record


def _on_text(doc: Doc, label: str) -> Answer:
    return Answer(texts_of(doc)[1].start_char if is_pair(doc) else 0, len(doc.text), label)


TASK = Classes()
