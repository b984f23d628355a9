"""`--task spancat`: spans that may overlap, in `doc.spans["sc"]`."""

from dataclasses import replace
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ..corpora.annotations import NESTED_SPANS, SPANCAT_KEY
from ..errors import warn
from .answers import Answer, Answers
from .task import Task
from .tuning import MUON, Tuning


class NestedSpans(Task):
    """Names within names."""

    name, annotation, score = "spancat", NESTED_SPANS, "spans_sc_f"
    factories = "ctxemb_spancat", "spancat", "spancat_singlelabel"
    component = template = "spancat"
    memorable, has_confidences = "names", True

    recipe = replace(MUON, steps=1500, words=100_000, batch_words=1000, other_case=True)
    balanced = accurate = Tuning(replace(recipe, steps=600))

    def check_base(self, nlp: Language, name: str) -> None:
        """Another component may write to the same span group."""
        for block in map(nlp.get_pipe_config, nlp.component_names):
            if block.get("spans_key") == SPANCAT_KEY and block.get("target", "spans") == "spans":
                group = f'doc.spans["{SPANCAT_KEY}"]'
                warn(f"The new spans will replace those that {name} writes to {group}.")

    def gold(self, doc: Doc) -> Answers:
        """Its span group, or without one its entities."""
        return dict.fromkeys(map(Answer.of, doc.spans.get(SPANCAT_KEY, doc.ents)))

    def found(self, doc: Doc, reference: Doc, pipe: Any) -> Answers:
        """The component's own span group, with the scores that spaCy keeps on a group."""
        if (group := doc.spans.get(pipe.key if pipe else SPANCAT_KEY)) is None:
            return {}
        if (scores := group.attrs.get("scores")) is None:
            return dict.fromkeys(map(Answer.of, group))
        return dict(zip(map(Answer.of, group), map(float, scores), strict=True))


TASK = NestedSpans()
