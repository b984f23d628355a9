"""A spaCy pipeline as a teacher: which of its components teaches, and what."""

from collections.abc import Iterator
from typing import Any

from spacy.language import Language
from spacy.pipeline import EntityRecognizer, EntityRuler, Morphologizer, Tagger, TextCategorizer
from spacy.pipeline.senter import SentenceRecognizer
from spacy.tokens import Doc

from ...errors import CtxembError
from ...pipeline.soft_tags import set_soft_tags
from ...pipeline.switches import check_reads_single_texts
from ...pipeline.tagger import SequenceTagger
from ...pipeline.targets import SpanGroupTarget, TokenTarget
from ...text.tags import biluo_tags
from .teacher import Teacher

# Without --task, the first of these that the pipeline does is distilled.
TASKS = ("ner", "textcat", "chunk", "pos")


def teacher_from_pipeline(name: str, nlp: Language, task: str | None) -> Teacher:
    """Make a teacher of a pipeline's components for one task, by default the first that it does.

    The whole pipeline runs, so the student also learns what rules add to a model's entities.
    """
    check_reads_single_texts(nlp, "distill")
    components: list[Any] = [pipe for _, pipe in nlp.pipeline]
    offered = {each: [p for p in components if _task_of(p) == each] for each in TASKS}
    if task == "chunk" and not offered["chunk"]:
        offered["chunk"] = offered["ner"]  # Chunks are often written to `doc.ents`.
    possible = [each for each in TASKS if offered[each]]
    if not possible or (task and task not in possible):
        does = f"It can teach --task {' or '.join(possible)}." if possible else ""
        lacks = f"--task {task}" if task else "entities, tags or classes"
        raise CtxembError(f"The teacher {name} has no component for {lacks}. {does}".rstrip())
    task = task or possible[0]
    pipes = offered[task] if _task_of(offered[task][-1]) == "ner" else offered[task][-1:]
    last = pipes[-1]

    has_probabilities = len(pipes) == 1 and last is components[-1] and _has_our_tags(last)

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
                yield (
                    pipe.to_bytes(exclude=["vocab"]) if hasattr(pipe, "model") else pipe.to_bytes()
                )

    labels = list(dict.fromkeys(label for pipe in pipes for label in pipe.labels))
    teacher = Teacher(name, nlp, task, labels, run, weights)
    if isinstance(last, TextCategorizer):
        teacher.is_multilabel = last.support_missing_values
    elif isinstance(last, SequenceTagger) and isinstance(last.target, SpanGroupTarget):
        teacher.target, teacher.spans_key = "spans", last.target.key
    elif isinstance(last, SequenceTagger) and isinstance(last.target, TokenTarget):
        teacher.target = last.target.attribute
    elif isinstance(last, Tagger):
        teacher.target = "tag"
    return teacher


def _has_our_tags(pipe: Any) -> bool:
    """An imported tagger may have tags of another scheme, which no student shares."""
    if not isinstance(pipe, SequenceTagger):
        return False
    ours = pipe.labels if isinstance(pipe.target, TokenTarget) else biluo_tags(pipe.labels)
    return set(pipe.tags) == set(ours)


def _task_of(pipe: Any) -> str | None:
    if isinstance(pipe, SequenceTagger):
        if isinstance(pipe.target, TokenTarget):
            return "pos"
        return "chunk" if isinstance(pipe.target, SpanGroupTarget) else "ner"
    if isinstance(pipe, EntityRecognizer | EntityRuler):
        return "ner"
    if isinstance(pipe, TextCategorizer):
        return "textcat"
    # spaCy builds these two on its tagger, but they do not set `token.tag_`.
    is_tagger = isinstance(pipe, Tagger) and not isinstance(
        pipe, Morphologizer | SentenceRecognizer
    )
    return "pos" if is_tagger else None
