"""`--task intent`: a class for each text and the slots within it, in `doc.cats` and `doc.ents`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from spacy.language import Language
from spacy.tokens import Doc

from ..corpora.annotations import INTENTS
from ..errors import CtxembError
from ..pipeline.intent import IntentParser
from . import ner, textcat
from .answers import Answers
from .task import Block, Judge, Task
from .tuning import (
    BASE_SENTENCE_ENCODERS,
    SMALL_SENTENCE_ENCODERS,
    Transformer,
    Tuning,
    top_half_trained,
)

# Intents need a sentence encoder, and slots need all of its layers trained, so it is a shallow one.
_MODELS = "sentence-transformers/all-MiniLM-L6-v2", SMALL_SENTENCE_ENCODERS[1]
_SHALLOW = Transformer(*_MODELS, depth=None, context="doc", fine_tune=6, lr_scale=0.1)


class Intents(Task):
    """Classes and entities at once, each judged as by its own task."""

    name, annotation, score = "intent", INTENTS, "utterance_acc"
    has_entities = finds_names = True
    has_confidences = True
    factories, component, template = ("ctxemb_intent",), "ctxemb_intent", "intent"
    memorable = "names"
    class_task, halves = textcat.TASK, ("Intent", "Slot")
    meta_scores = (score, "wholly_right.value"), ("cats_micro_f", "intents.f1"), ("ents_f", "f1")

    recipe = ner.TASK.recipe
    _fine_tuning = replace(
        recipe,
        steps=480,
        batch_words=500,
        least_batch_words=250,
        least_batches=200,
        locked_dropout=0.3,
    )
    balanced = Tuning(_fine_tuning, _SHALLOW)
    accurate = Tuning(_fine_tuning, top_half_trained(BASE_SENTENCE_ENCODERS, 0.04, layers=1))

    def for_data(self, docs: Sequence[Doc], say: Callable[[str], None]) -> Task:
        """Without slots, a classifier is all that is needed."""
        if not any(doc.ents for doc in docs):
            say("The data marks no slots, so the pipeline learns only the intents.")
            return textcat.TASK
        if not any(value for doc in docs for value in doc.cats.values()):
            raise CtxembError("The data has no intents. For its spans alone, pass --task ner.")
        return self

    def settings(self, *, beside_entities: bool) -> Block:
        """Those of the tagger of slots."""
        return ner.TASK.settings(beside_entities=beside_entities)

    def score_weights(self, settings: Block) -> dict[str, float]:
        """Each half's score is shown too."""
        return {self.score: 1.0, "cats_micro_f": 0.0, "ents_f": 0.0}

    def is_taught_by(self, pipe: object) -> bool:
        """Only our own component has both halves."""
        return isinstance(pipe, IntentParser)

    def gold(self, doc: Doc) -> Answers:
        """Its slots."""
        return ner.TASK.gold(doc)

    def judge(self, nlp: Language, references: Sequence[Doc]) -> Judge:
        """The record of the slots holds that of the intent."""
        slots, intent = ner.TASK.judge(nlp, references), textcat.TASK.judge(nlp, references)
        return lambda doc, gold: replace(slots(doc, gold), intent=intent(doc, gold))


TASK = Intents()
