"""A teacher: any model that labels Docs, reduced to the one task that the student will learn."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ...errors import CtxembError
from ...pipeline.soft_tags import get_soft_tags, set_soft_tags
from ...tasks import get_task

# What transformers calls the labels of a model whose config names none.
PLACEHOLDER = re.compile(r"LABEL_\d+")


@dataclass
class Teacher:
    """What distillation needs to know of a teacher.

    nlp: its language, tokenizer and vocabulary. run: writes its predictions to a batch of Docs.
    own_labels: as the model names them. renamed: the student's name for some of them.
    target, spans_key: where a tagger writes, as in `ctxemb_tagger`. The student will do the same.
    weights: gives the model's saved form in parts, from which its size and identity are taken.
    """

    name: str
    nlp: Language
    task: str
    own_labels: Sequence[str]
    run: Callable[[list[Doc]], Iterable[Doc]]
    weights: Callable[[], Iterable[bytes]]
    target: str = "ents"
    spans_key: str = "sc"
    is_multilabel: bool = False
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def annotation(self) -> str:
        """What kind of labels it gives."""
        annotation = get_task(self.task).annotation
        if annotation.has_classes:
            return "categories"
        return "tags" if annotation.is_token_tags else "spans"

    @property
    def labels(self) -> list[str]:
        """The labels that the student learns from it."""
        return sorted(set(map(self._new_name, self.own_labels)) - {""})

    def rename(self, names: Mapping[str, str]) -> None:
        """Give labels other names. Several may get the same one, and "" drops a kind of span."""
        for old, new in names.items():
            if old not in self.own_labels:
                known = ", ".join(self.own_labels)
                raise CtxembError(f"The teacher has no label {old!r} to rename. It has {known}.")
            if not new and self.annotation != "spans":
                raise CtxembError(f"Only a kind of span can be dropped, so {old!r} needs a name.")
        self.renamed |= names

    def check_names(self, gold: Collection[str] = ()) -> None:
        """Refuse labels that are mere numbers, unless they are renamed or are gold labels."""
        known = {*self.renamed, *gold}
        unnamed = [x for x in self.own_labels if PLACEHOLDER.fullmatch(x) and x not in known]
        if unnamed:
            raise CtxembError(
                f"The teacher {self.name} has no names for its labels ({', '.join(unnamed)}). Look "
                f"them up on the model's card, and pass --rename {unnamed[0]}=NAME for each."
            )

    def identify(self) -> tuple[str, int]:
        """A hash that changes when the teacher's weights do, and their size in bytes."""
        digest, size = hashlib.sha256(), 0
        for part in self.weights():
            digest.update(part)
            size += len(part)
        return digest.hexdigest(), size

    def label(self, docs: list[Doc]) -> list[Doc]:
        """Run the teacher, and leave its answers in the form that gold data has."""
        return [self.as_gold(doc) for doc in self.run(docs)]

    def as_gold(self, doc: Doc) -> Doc:
        """Leave only the answers for this task on a Doc that the teacher has read, renamed."""
        soft, cats = get_soft_tags(doc), dict[str, float]()
        self.move_answers(doc)
        if self.annotation == "categories":
            for label in self.own_labels:
                new = self._new_name(label)
                cats[new] = min(1.0, cats.get(new, 0.0) + float(doc.cats.get(label, 0.0)))
        elif self.annotation == "tags":
            for token in doc if self.renamed else ():
                token.tag_ = self._new_name(token.tag_)
        else:
            named = ((span, self._new_name(span.label_)) for span in doc.ents)
            doc.set_ents([Span(doc, span.start, span.end, name) for span, name in named if name])
        doc.cats = cats
        doc.spans.clear()
        doc.user_data.clear()
        if soft and not self.renamed:
            set_soft_tags(doc, *soft)
        return doc

    def move_answers(self, doc: Doc) -> Doc:
        """Copy a tagger's answers to where gold data has them: `doc.ents` or `token.tag_`."""
        if self.target == "pos" and doc.has_annotation("POS"):
            for token in doc:
                token.tag_ = token.pos_
        elif self.target == "spans" and self.spans_key in doc.spans:
            doc.set_ents(filter_spans(doc.spans[self.spans_key]))
        return doc

    def _new_name(self, label: str) -> str:
        return self.renamed.get(label, label)
