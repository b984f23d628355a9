"""`--task chunk`: phrases, which are read and scored as entities are."""

from dataclasses import replace

from ..corpora.annotations import CHUNKS
from .ner import Entities
from .task import Block
from .tuning import MUON, Tuning


class Chunks(Entities):
    """Spans that cover most words."""

    name, annotation = "chunk", CHUNKS
    finds_names = False

    recipe = replace(MUON, steps=4200, depth=2)
    balanced = accurate = Tuning(replace(recipe, steps=2400))
    fast = Tuning(recipe.for_student(locked_dropout=0.15))

    def settings(self, *, beside_entities: bool) -> Block:
        """Chunks must not displace entities."""
        target = "spans" if beside_entities else "ents"
        return {"target": target, "spans_key": "chunks", "threshold": 0.45}


TASK = Chunks()
