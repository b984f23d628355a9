"""A teacher: any model that labels Docs, reduced to the one task that the student will learn."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.pipeline import Tagger, TextCategorizer
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ...corpora.reader import unannotated
from ...errors import CtxembError
from ...io.hub import HUB_ID
from ...pipeline.parts import parts_of
from ...pipeline.soft_tags import get_soft_tags, set_soft_tags
from ...pipeline.switches import check_reads_single_texts
from ...pipeline.tagger import SequenceTagger
from ...pipeline.targets import SpanGroupTarget, TokenTarget
from ...tasks import TASKS, get_task
from ...tasks.task import Task
from ...text.tags import biluo_tags

# What transformers calls the labels of a model whose config names none.
PLACEHOLDER = re.compile(r"LABEL_\d+")
# Of a pipeline that does several tasks, these are distilled before the others.
_PREFERRED = ("ner", "textcat")


@dataclass
class Teacher:
    """A classifier, a tagger, or both at once.

    nlp: its language, tokenizer and vocabulary. run: writes its predictions to a batch of Docs.
    weights: gives the model's saved form in parts, from which its size and identity are taken.
    classes, marks: its labels for whole texts, and for spans or tokens, as the model names them.
    target, spans_key: where the marks go, as in `ctxemb_tagger`. A classifier has no target.
    renamed: the student's name for some of the labels.
    """

    name: str
    nlp: Language
    task: Task
    run: Callable[[list[Doc]], Iterable[Doc]]
    weights: Callable[[], Iterable[bytes]]
    classes: Sequence[str] = ()
    marks: Sequence[str] = ()
    target: str | None = None
    spans_key: str = "sc"
    is_multilabel: bool = False
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def finds_spans(self) -> bool:
        """Whether its marks are spans, which a text may lack, and not a tag for each token."""
        return self.target in ("ents", "spans")

    @property
    def own_labels(self) -> list[str]:
        """All of its labels, as the model names them."""
        return [*self.classes, *self.marks]

    @property
    def labels(self) -> list[str]:
        """The labels that the student learns from it."""
        return sorted(set(map(self.new_name, self.own_labels)) - {""})

    def labels_in(self, doc: Doc) -> list[str]:
        """The labels for its task that a gold or labelled Doc has."""
        return self.task.labels_of(doc)

    def new_name(self, label: str) -> str:
        """The student's name for a label, or "" if it is dropped."""
        return self.renamed.get(label, label)

    def rename(self, names: Mapping[str, str]) -> None:
        """Give labels other names. Several may get the same one, and "" drops a kind of span."""
        for old, new in names.items():
            if old not in self.own_labels:
                known = ", ".join(self.own_labels)
                raise CtxembError(f"The teacher has no label {old!r} to rename. It has {known}.")
            if not new and (old in self.classes or not self.finds_spans):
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

    def label_anew(self, gold: Iterable[Doc]) -> list[Doc]:
        """The teacher's answers for the tokens and sentences of gold Docs, which do not change."""
        return self.label([unannotated(doc, True, self.nlp.vocab) for doc in gold])

    def has_labelled(self, doc: Doc) -> bool:
        """Whether a Doc has annotation in all the places where this teacher writes."""
        if not doc.cats.keys() >= set(self.classes):
            return False
        if self.target == "spans":
            return self.spans_key in doc.spans
        attribute = {"ents": "ENT_IOB", "tag": "TAG", "pos": "POS"}.get(self.target or "")
        return attribute is None or doc.has_annotation(attribute)

    def as_gold(self, doc: Doc) -> Doc:
        """Leave only the answers for this task on a Doc that the teacher has read, renamed."""
        soft, cats = get_soft_tags(doc), dict[str, float]()
        for label in self.classes:
            new = self.new_name(label)
            cats[new] = min(1.0, cats.get(new, 0.0) + float(doc.cats.get(label, 0.0)))
        self.move_answers(doc)
        if self.finds_spans:
            named = ((span, self.new_name(span.label_)) for span in doc.ents)
            doc.set_ents([Span(doc, span.start, span.end, name) for span, name in named if name])
        elif self.target and self.renamed:
            for token in doc:
                token.tag_ = self.new_name(token.tag_)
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


def is_teachable(task: Task) -> bool:
    """Whether a task's answers are classes, flat spans or tags, on a single text."""
    return not task.reads_pairs and (task.has_classes or task.has_entities or task.has_tags)


def finds_only_spans(task: Task) -> bool:
    """Whether a task's answers are flat spans alone, which any model of entities can teach."""
    return task.has_entities and not task.has_classes


def is_pipeline(name: str) -> bool:
    """Whether a name stands for a spaCy pipeline, and not for a Hugging Face model."""
    path = Path(name)
    if path.is_file():
        raise CtxembError(
            f"The teacher {name} is a file. If it is a Flair tagger, make a pipeline of it first: "
            f"ctxemb import flair-tagger {name} --output DIR"
        )
    if path.exists():
        return not (path / "config.json").is_file()
    # A mistyped folder must not be sent to the hub as an id.
    is_local = len(path.parts) > 1 and Path(path.parts[0]).exists()
    return is_local or name.isidentifier() or not HUB_ID.fullmatch(name)


def teacher_from_pipeline(name: str, nlp: Language, task: str | None) -> Teacher:
    """Make a teacher of a pipeline's components for one task, by default the first that it does.

    The whole pipeline runs, so the student also learns what rules add to a model's entities.
    """
    check_reads_single_texts(nlp, "distill")
    task, pipes = _components_for(name, nlp, task)
    last = pipes[-1]
    has_probabilities = len(pipes) == 1 and last is nlp.pipeline[-1][1] and _has_our_tags(last)

    def run(docs: list[Doc]) -> Iterator[Doc]:
        if not has_probabilities:
            yield from nlp.pipe(docs)
            return
        docs = list(nlp.pipe(docs, disable=[last.name]))
        for doc, probabilities in zip(docs, last.annotate_with_probabilities(docs), strict=True):
            set_soft_tags(doc, last.tags, probabilities.clip(0, 1))
            yield doc

    def weights() -> Iterator[bytes]:
        yield nlp.config.to_str().encode()
        yield nlp.vocab.vectors.to_bytes(exclude=["strings"])
        for _, pipe in nlp.pipeline:
            if hasattr(pipe, "to_bytes"):
                settings = {"exclude": ["vocab"]} if hasattr(pipe, "model") else {}
                yield pipe.to_bytes(**settings)

    teacher = Teacher(name, nlp, get_task(task), run, weights)
    for part in (part for pipe in pipes for part in parts_of(pipe)):
        if isinstance(part, TextCategorizer):
            teacher.classes, teacher.is_multilabel = part.labels, part.support_missing_values
            continue
        teacher.marks = list(dict.fromkeys([*teacher.marks, *part.labels]))
        teacher.target = "tag" if isinstance(part, Tagger) else "ents"
        if isinstance(target := getattr(part, "target", None), SpanGroupTarget):
            teacher.target, teacher.spans_key = "spans", target.key
        elif isinstance(target, TokenTarget):
            teacher.target = target.attribute
    return teacher


def _components_for(name: str, nlp: Language, task: str | None) -> tuple[str, list[Any]]:
    """The task, and its components: all that add to `doc.ents`, or else only the last."""
    tasks = dict.fromkeys([*_PREFERRED, *TASKS])
    pipes = [pipe for _, pipe in nlp.pipeline]
    offered = {each: list(filter(get_task(each).is_taught_by, pipes)) for each in tasks}
    if task and finds_only_spans(get_task(task)) and not offered[task]:
        offered[task] = offered["ner"]  # Other spans too, such as chunks, are often in `doc.ents`.
    possible = [each for each in tasks if offered[each]]
    if not possible or (task and task not in possible):
        does = f"It can teach --task {' or '.join(possible)}." if possible else ""
        lacks = f"--task {task}" if task else "entities, tags or classes"
        raise CtxembError(f"The teacher {name} has no component for {lacks}. {does}".rstrip())
    pipes = offered[task := task or possible[0]]
    return task, pipes if pipes is offered["ner"] else pipes[-1:]


def _has_our_tags(pipe: Any) -> bool:
    """An imported tagger may have tags of another scheme, which no student shares."""
    if not isinstance(pipe, SequenceTagger):
        return False
    ours = pipe.labels if isinstance(pipe.target, TokenTarget) else biluo_tags(pipe.labels)
    return set(pipe.tags) == set(ours)
