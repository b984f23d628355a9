"""`--task srl`: the arguments of each predicate, in `doc.spans["srl"]`."""

from typing import Any

from spacy.tokens import Doc, Span
from spacy.vocab import Vocab

from ..corpora.annotations import ROLES
from ..text.span_groups import PREDICATE, SRL_KEY, group_frames
from .answers import Answer, Answers, Argument
from .task import Task
from .tuning import Recipe


class Roles(Task):
    """Semantic roles."""

    name, annotation, score = "srl", ROLES, "srl_f"
    factories, component, template = ("ctxemb_srl",), "ctxemb_srl", "srl"
    recipe = Recipe(1200, words=25_000, dropout=0.0, locked_dropout=0.3, batch_words=300)
    is_dense = True

    def gold(self, doc: Doc) -> Answers:
        """Each argument with its predicate."""
        return {
            Argument(*Answer.of(argument), frame.predicate.start_char): None
            for frame in group_frames(doc.spans.get(SRL_KEY, ()))
            for argument in frame.arguments
        }

    def found(self, doc: Doc, reference: Doc, pipe: Any) -> Answers:
        """Nothing counts where the data is not annotated."""
        return self.gold(doc) if SRL_KEY in reference.spans else {}

    def input_for(self, reference: Doc, vocab: Vocab) -> Doc:
        """The predicates are given."""
        doc = super().input_for(reference, vocab)
        predicates = [frame.predicate for frame in group_frames(reference.spans.get(SRL_KEY, ()))]
        doc.spans[SRL_KEY] = [Span(doc, span.start, span.end, PREDICATE) for span in predicates]
        return doc


TASK = Roles()
