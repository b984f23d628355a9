"""`--task pos`: a tag for each token, in `token.tag_`."""

from collections.abc import Sequence
from dataclasses import replace

from spacy.language import Language
from spacy.pipeline import Morphologizer, SentenceRecognizer, Tagger
from spacy.tokens import Doc, Token

from ..corpora.annotations import TOKEN_TAGS
from ..pipeline.tagger import SequenceTagger
from ..pipeline.targets import TokenTarget
from .answers import Answer, Answers, Record, confidence
from .tagging import TOKEN_TARGETS, Tagging
from .task import Block, Judge
from .tuning import MUON, Tuning


class Tags(Tagging):
    """attribute: "tag" or "pos", the one that is judged. By default, whichever a Doc has."""

    name, annotation, score = "pos", TOKEN_TAGS, "tag_acc"
    factories = "ctxemb_tagger", "tagger", "morphologizer"
    memorable = "words"
    is_dense, lists_every_kind = True, False

    recipe = replace(MUON, steps=2400, depth=2)
    balanced = accurate = Tuning(replace(recipe, steps=1500))
    fast = Tuning(recipe.for_student(locked_dropout=0.15, depth=1))

    def __init__(self, attribute: str | None = None) -> None:
        super().__init__()
        self._attribute = attribute

    def settings(self, *, beside_entities: bool) -> Block:
        """`token.tag_` takes any tag set."""
        return {"target": "tag"}

    def is_done_by(self, block: Block) -> bool:
        """Our tagger does it only if it tags tokens."""
        if block.get("factory") == "ctxemb_tagger":
            return block.get("target") in TOKEN_TARGETS
        return super().is_done_by(block)

    def is_taught_by(self, pipe: object) -> bool:
        """spaCy builds two components on its tagger that do not set `token.tag_`."""
        if isinstance(pipe, SequenceTagger):
            return isinstance(pipe.target, TokenTarget)
        return isinstance(pipe, Tagger) and not isinstance(pipe, Morphologizer | SentenceRecognizer)

    def for_pipeline(self, nlp: Language, references: Sequence[Doc]) -> "Tags":
        """Judge `token.tag_` if both sides have it, and else `token.pos_`."""
        tagged = next((doc for doc in references if len(doc) and doc.has_annotation("TAG")), None)
        if tagged is not None and nlp(self.input_for(tagged, nlp.vocab)).has_annotation("TAG"):
            return Tags("tag")
        return Tags("pos")

    def gold(self, doc: Doc) -> Answers:
        """The tag of each token that has one."""
        return dict.fromkeys(self._tagged(doc))

    def judge(self, nlp: Language, references: Sequence[Doc]) -> Judge:
        """A token does not count where the data has no tag."""
        tagger = self.tagger_for(nlp, self.labels_in(references))

        def record(doc: Doc, reference: Doc) -> Record:
            gold, tagged = self.gold(reference), self._tagged(doc).items()
            places = {answer.start for answer in gold}
            found: Answers = {a: confidence(t, tagger) for a, t in tagged if a.start in places}
            return Record(reference.text, gold, found)

        return record

    def _tagged(self, doc: Doc) -> dict[Answer, Token]:
        attribute = self._attribute or ("tag" if doc.has_annotation("TAG") else "pos")
        tags = ((token, getattr(token, f"{attribute}_")) for token in doc)
        return {Answer(token.idx, token.idx + len(token), tag): token for token, tag in tags if tag}


TASK = Tags()
