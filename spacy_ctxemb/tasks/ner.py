"""`--task ner`: named entities, in `doc.ents`."""

from collections.abc import Sequence
from dataclasses import replace

from spacy.language import Language
from spacy.pipeline import EntityRecognizer, EntityRuler
from spacy.tokens import Doc, Span

from ..corpora.annotations import ENTITIES
from ..pipeline.tagger import SequenceTagger
from ..pipeline.targets import EntityTarget, SpanGroupTarget, TokenTarget
from .answers import Answer, Answers, Record, confidence
from .tagging import TOKEN_TARGETS, Tagging
from .task import Block, Judge
from .tuning import LARGE_MODELS, MUON, SMALL_MODELS, Transformer, Tuning

_RECIPE = replace(MUON, steps=1800, words=63_000, dropout=0.1, locked_dropout=0.5, other_case=True)
_FINE_TUNING = replace(_RECIPE, steps=600, batch_words=400, locked_dropout=0.3)
# An uncased model loses less in lower case, but four points on posts as they are written.
_FOR_FEW_NAMES = Transformer(*SMALL_MODELS, depth=4, layers=2, fine_tune=2, lr_scale=0.1)
# Names need knowledge of the world, so a larger model is worth its time, and a name is often made
# plain by a sentence nearby. On a CPU each trained layer costs as much as five frozen ones in every
# pass, so few are trained, and those above them are dropped.
_IN_CONTEXT = Transformer(
    *LARGE_MODELS, depth=20, layers=4, context="doc", fine_tune=4, lr_scale=0.025
)


class Entities(Tagging):
    """Spans that do not overlap."""

    name, annotation, score = "ner", ENTITIES, "ents_f"
    has_entities = finds_names = has_confidences = True
    factories = "ctxemb_tagger", "ner", "beam_ner", "entity_ruler"
    memorable = "names"

    recipe = _RECIPE
    # A transformer's vectors leave less to learn, so fewer steps will do.
    balanced = Tuning(
        replace(recipe, steps=900),
        few=Tuning(replace(recipe, steps=900, batch_words=300), _FOR_FEW_NAMES),
    )
    accurate = Tuning(
        _FINE_TUNING,
        _IN_CONTEXT,
        gpu=Tuning(
            replace(_FINE_TUNING, steps=1800),
            replace(_IN_CONTEXT, depth=None, fine_tune=12, lr_scale=0.01),
        ),
    )
    fast = Tuning(recipe.for_student(dropout=0.1, locked_dropout=0.25))

    def settings(self, *, beside_entities: bool) -> Block:
        """The new entities join any others."""
        return {"target": "ents", "threshold": 0.2}

    def is_done_by(self, block: Block) -> bool:
        """Our tagger does it unless it tags tokens."""
        return super().is_done_by(block) and block.get("target") not in TOKEN_TARGETS

    def is_taught_by(self, pipe: object) -> bool:
        """A task that has a span group of its own learns from any tagger that writes to one."""
        has_group = self.settings(beside_entities=True)["target"] == "spans"
        if isinstance(pipe, SequenceTagger):
            return type(pipe.target) is (SpanGroupTarget if has_group else EntityTarget)
        return not has_group and isinstance(pipe, EntityRecognizer | EntityRuler)

    def components_in(self, nlp: Language) -> dict[str, Block]:
        """The best has this task's own span group, or else writes to `doc.ents`."""
        blocks = super().components_in(nlp)
        has_chunks = self.settings(beside_entities=True).get("spans_key") == "chunks"

        def fitness(name: str) -> tuple[bool, bool]:
            is_chunker = blocks[name]["spans_key"] == "chunks"
            return is_chunker == has_chunks, blocks[name]["target"] == "ents"

        return {name: blocks[name] for name in sorted(blocks, key=fitness)}

    def gold(self, doc: Doc) -> Answers:
        """Its entities."""
        return dict.fromkeys(map(Answer.of, doc.ents))

    def judge(self, nlp: Language, references: Sequence[Doc]) -> Judge:
        """A span does not count where the data is not annotated."""
        labels = self.labels_in(references)
        tagger = self.tagger_for(nlp, labels)

        def record(doc: Doc, gold: Doc) -> Record:
            spans: Sequence[Span] = doc.ents
            if tagger and not isinstance(tagger.target, TokenTarget):
                # As in the tagger's own score, labels that only other components know do not count.
                known = labels.union(tagger.labels)
                spans = [span for span in tagger.target.annotation(doc)[0] if span.label_ in known]
            unknown = {token.idx for token in gold if not token.ent_iob}
            spans = [span for span in spans if unknown.isdisjoint(token.idx for token in span)]
            found: Answers = {Answer.of(span): confidence(span, tagger) for span in spans}
            is_annotated = gold.has_annotation("ENT_IOB")
            return Record(gold.text, self.gold(gold), found, is_annotated=is_annotated)

        return record


TASK = Entities()
