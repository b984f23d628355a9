"""What the tasks of `ctxemb_tagger` share."""

from collections.abc import Sequence

from spacy.language import Language
from spacy.tokens import Doc

from ..pipeline.parts import all_parts
from ..pipeline.tagger import SequenceTagger
from ..pipeline.targets import TokenTarget
from .task import Block, Task

TOKEN_TARGETS = ("tag", "pos")


class Tagging(Task):
    """A task whose tagger can also share an encoder (`--joint`) or inherit one (`--transfer`)."""

    component, template = "ctxemb_tagger", "tagger"
    hidden_scores = "ents_f", "spans_sc_f", "tag_acc", "pos_acc"
    can_continue = True

    def settings(self, *, beside_entities: bool) -> Block:
        """The tagger's `target`. Spans also need a `threshold`, and a group its `spans_key`."""
        raise NotImplementedError(f"The task {self.name} must give its tagger's `settings`.")

    def score_weights(self, settings: Block) -> dict[str, float]:
        """A tagger's scores are named after its target."""
        if (target := settings["target"]) in TOKEN_TARGETS:
            return {f"{target}_acc": 1.0}
        prefix = f"spans_{settings['spans_key']}" if target == "spans" else target
        return {f"{prefix}_f": 1.0, f"{prefix}_p": 0.0, f"{prefix}_r": 0.0}

    def labels_in(self, references: Sequence[Doc]) -> set[str]:
        """Every label of the gold Docs."""
        return {answer.label for doc in references for answer in self.gold(doc)}

    def tagger_for(self, nlp: Language, labels: set[str]) -> SequenceTagger | None:
        """Of our taggers for tokens or for spans, the last that knows most of the data's labels."""
        ours = [
            pipe
            for _, pipe in reversed(all_parts(nlp))
            if isinstance(pipe, SequenceTagger)
            and isinstance(pipe.target, TokenTarget) == self.has_tags
            and (not labels or labels.intersection(pipe.labels))
        ]
        return max(ours, key=lambda pipe: len(labels.intersection(pipe.labels)), default=None)
