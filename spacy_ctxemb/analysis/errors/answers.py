"""The annotation of every task in one form, so that one analysis serves them all.

That form is the answer: a label on a run of characters. This module reads the answers from gold
Docs and from a pipeline's predictions.
"""

import time
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from spacy.language import Language
from spacy.pipeline import SpanCategorizer, TextCategorizer
from spacy.tokens import Doc, Span, Token
from spacy.training import Example
from spacy.util import minibatch
from tqdm import tqdm

from ...corpora.options import SPANCAT_KEY
from ...corpora.reader import unannotated
from ...io.files import printable
from ...pipeline.coref import CoreferenceResolver
from ...pipeline.parts import all_parts
from ...pipeline.qa import QuestionAnswerer
from ...pipeline.spancat import NestedSpanTagger
from ...pipeline.tagger import SequenceTagger
from ...pipeline.targets import TokenTarget
from ...tasks import get_task
from ...text.answers import ANSWER_KEY, ANSWER_LABEL, answer_texts, compare_answers
from ...text.clusters import clusters_of
from ...text.frames import PREDICATE, SRL_KEY, group_frames
from ...text.pairs import is_pair, texts_of
from ...training.cats_scorer import lists_every_label
from ...training.coref_scorer import align_clusters, cluster_extents

_LONGEST_WARM_UP = 2000
# Each predicted Doc has a value for every class, and a batch holds no more than this many.
_MOST_VALUES = 200_000
_DECLINING = ("ctxemb_textcat", "ctxemb_intent")
# A component that leaves its confidences on spans or tokens.
Scored = TypeVar("Scored", SequenceTagger, QuestionAnswerer, CoreferenceResolver)


class Answer(NamedTuple):
    """A label on the characters from `start` to `end`. A category covers the whole text.

    For a pair, that is the second text. The label of a mention is the name of its cluster.
    """

    start: int
    end: int
    label: str


class Argument(NamedTuple):
    """The answer of a role labeller. `predicate` is the first character of its predicate."""

    start: int
    end: int
    label: str
    predicate: int


AnyAnswer = Answer | Argument
# The answers for one Doc, each with its confidence if the pipeline gives one.
Answers = dict[AnyAnswer, float | None]


@dataclass(frozen=True)
class Record:
    """One text with its gold and its predicted answers. A page shows `note` beside them.

    seen: the names that the model was trained on, from `seen_names`, if they are known.
    intent: for the task `intent`, the text's class. Then `gold` and `found` are its slots.
    is_annotated: false if the data says nothing about this text's entities or class.
    is_answered: whether the text got a class, if the classifier can decline to give one.
    """

    text: str
    gold: Answers
    found: Answers
    note: str = ""
    seen: Container[str] | None = field(default=None, repr=False, compare=False)
    intent: "Record | None" = None
    is_annotated: bool = True
    is_answered: bool | None = None

    @property
    def is_right(self) -> bool:
        """Whether all gold answers were found, and no others."""
        is_intent_right = self.intent is None or self.intent.is_right
        return is_intent_right and self.gold.keys() == self.found.keys()


@dataclass(frozen=True)
class Run:
    """What one pipeline answered for each Doc, and how fast it was."""

    name: str
    records: list[Record]
    words_per_second: float

    @property
    def answers(self) -> list[Answers]:
        """The predicted answers of each Doc."""
        return [record.found for record in self.records]


# Makes the record of a predicted Doc and its gold Doc.
_Reader = Callable[[Doc, Doc], Record]


def predict_records(
    nlp: Language, gold: Iterable[Doc | Example], task: str, *, progress: bool = True
) -> list[Record]:
    """Run a pipeline on labelled data, and return a record for each Doc, in order.

    A Doc is predicted from its own tokens and sentences, and an Example from a copy of its
    `predicted` side. Neither is changed. With `progress`, a long run shows a bar.
    """
    items = list(gold)
    if not items:
        return []
    attribute = token_attribute_of(nlp, _references(items), task)
    return predict(nlp, "Predicting", items, task, attribute, progress=progress).records


def seen_names(docs: Iterable[Doc], task: str) -> set[str]:
    """The names that training Docs mark, or for a task of tags their words, for `score_records`."""
    seen: set[str] = set()
    for doc in docs:
        text = doc.text
        answers = gold_answers(doc, task, "tag") or gold_answers(doc, task, "pos")
        seen.update(name_key(text[answer.start : answer.end]) for answer in answers)
    return seen


def name_key(text: str) -> str:
    """A name is the same one in any letter case, with any spacing and in any form of Unicode."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def token_attribute_of(nlp: Language, docs: Sequence[Doc], task: str) -> str:
    """The attribute that a tagging task is judged on: "tag" if both sides have it, else "pos"."""
    tagged = next((doc for doc in docs if len(doc) and doc.has_annotation("TAG")), None)
    if get_task(task).annotation != "tags" or tagged is None:
        return "pos"
    return "tag" if nlp(unannotated(tagged, True, nlp.vocab)).has_annotation("TAG") else "pos"


def gold_answers(doc: Doc, task: str, attribute: str = "tag") -> Answers:
    """The answers that an annotated Doc holds. `attribute` matters only for a task of tags."""
    match get_task(task).annotation:
        case "categories":
            return _of_text(doc, {label: None for label, v in doc.cats.items() if v >= 0.5})
        case "tags":
            return {_of_token(t, attribute): None for t in doc if getattr(t, attribute)}
        case "roles":
            return _of_frames(doc)
        case "answers":
            return _of_gold_answers(doc)
        case "clusters":
            return _of_clusters(clusters_of(doc), _cluster_names(clusters_of(doc)))
        case "nested spans" if SPANCAT_KEY in doc.spans:
            return dict.fromkeys(map(_of_span, doc.spans[SPANCAT_KEY]))
        case _:
            return dict.fromkeys(map(_of_span, doc.ents))


def predict(
    nlp: Language,
    name: str,
    gold: Sequence[Doc | Example],
    task: str,
    attribute: str,
    *,
    progress: bool = True,
) -> Run:
    """Run and time a pipeline. Its answers are left out where the data is not annotated.

    Only one batch of predicted Docs is in memory at a time.
    """
    read = _reader(nlp, _references(gold), task, attribute)
    first = [_input_of(nlp, item, task) for item in gold[:2]]
    # The first call packs the weights, which should not count as time spent on the text.
    list(nlp.pipe(doc for doc in first if len(doc) <= _LONGEST_WARM_UP))
    labels = sum(map(len, nlp.pipe_labels.values()))
    size = max(1, min(nlp.batch_size, _MOST_VALUES // max(labels, 1)))
    records: list[Record] = []
    words, seconds = 0, 0.0
    shown = tqdm(gold, printable(name), delay=2, leave=False, disable=not progress)
    for batch in minibatch(shown, size):  # type: ignore[no-untyped-call]
        inputs = [_input_of(nlp, item, task) for item in batch]
        began = time.perf_counter()
        docs = list(nlp.pipe(inputs))
        seconds += time.perf_counter() - began
        words += sum(map(len, docs))
        records += map(read, docs, _references(batch))
    return Run(name, records, words / seconds if seconds else 0.0)


def _reader(nlp: Language, references: Sequence[Doc], task: str, attribute: str) -> _Reader:
    annotation = get_task(task).annotation
    if annotation == "categories":
        return _class_reader(nlp, references)
    if annotation == "intents":
        slots, intent = _reader(nlp, references, "ner", attribute), _class_reader(nlp, references)
        return lambda doc, gold: replace(slots(doc, gold), intent=intent(doc, gold))
    labels = {a.label for doc in references for a in gold_answers(doc, task, attribute)}
    tagger = _tagger_of(nlp, labels, of_tokens=annotation == "tags")

    def read(doc: Doc, reference: Doc) -> Record:
        is_annotated = True
        match annotation:
            case "tags":
                found = _found_tags(doc, reference, tagger, attribute)
            case "roles":
                found = _of_frames(doc) if SRL_KEY in reference.spans else {}
            case "answers":
                found = _found_answer(doc, reference, _last_of(nlp, QuestionAnswerer))
            case "clusters":
                found = _found_clusters(doc, reference, _last_of(nlp, CoreferenceResolver))
            case "nested spans":
                found = _found_span_group(doc, nlp)
            case _:
                found = _found_spans(doc, reference, tagger, labels)
                is_annotated = reference.has_annotation("ENT_IOB")
        gold = gold_answers(reference, task, attribute)
        return Record(reference.text, gold, found, is_annotated=is_annotated)

    return read


def _references(gold: Sequence[Doc | Example]) -> list[Doc]:
    return [item if isinstance(item, Doc) else item.reference for item in gold]


def _input_of(nlp: Language, item: Doc | Example, task: str) -> Doc:
    if not isinstance(item, Doc):
        copy: Doc = item.predicted.copy()
        return copy
    doc = unannotated(item, True, nlp.vocab)
    if get_task(task).annotation == "roles":
        predicates = [frame.predicate for frame in group_frames(item.spans.get(SRL_KEY, ()))]
        doc.spans[SRL_KEY] = [Span(doc, span.start, span.end, PREDICATE) for span in predicates]
    return doc


def _tagger_of(nlp: Language, labels: set[str], *, of_tokens: bool) -> SequenceTagger | None:
    """Of our taggers for tokens or for spans, the last that knows most of the data's labels."""
    ours = [
        pipe
        for _, pipe in reversed(all_parts(nlp))
        if isinstance(pipe, SequenceTagger)
        and isinstance(pipe.target, TokenTarget) == of_tokens
        and (not labels or labels.intersection(pipe.labels))
    ]
    return max(ours, key=lambda pipe: len(labels.intersection(pipe.labels)), default=None)


def _class_reader(nlp: Language, references: Sequence[Doc]) -> _Reader:
    """Of several classifiers, only the last that knows most of the data's labels is judged."""
    labels = {label for doc in references for label, value in doc.cats.items() if value >= 0.5}
    pipes = [pipe for _, pipe in reversed(all_parts(nlp)) if isinstance(pipe, TextCategorizer)]
    pipe = max(pipes, key=lambda pipe: len(labels.intersection(pipe.labels)), default=None)
    own_labels = pipe.labels if pipe else ()
    threshold = pipe.cfg["threshold"] if pipe and pipe.support_missing_values else None
    is_complete = threshold is not None and lists_every_label(references)
    names = [pipe.name] if pipe else nlp.pipe_names
    can_decline = Doc.has_extension("ctxemb_label") and any(
        nlp.get_pipe_meta(name).factory in _DECLINING for name in names
    )

    def read(doc: Doc, reference: Doc) -> Record:
        cats = {label: doc.cats[label] for label in own_labels} or doc.cats
        is_answered = None
        if threshold is not None:
            likely = (label for label, value in cats.items() if value >= threshold)
            chosen = [label for label in likely if is_complete or label in reference.cats]
        elif cats and reference.cats:
            chosen = [max(cats, key=cats.__getitem__)]
            is_answered = doc._.ctxemb_label is not None if can_decline else None
        else:
            chosen = []
        return Record(
            reference.text,
            gold_answers(reference, "textcat"),
            _of_text(reference, {label: cats[label] for label in chosen}),
            is_annotated=bool(reference.cats) or is_complete,
            is_answered=is_answered,
        )

    return read


def _found_tags(doc: Doc, reference: Doc, tagger: SequenceTagger | None, attribute: str) -> Answers:
    annotated = {token.idx for token in reference if getattr(token, attribute)}
    return {
        _of_token(token, attribute): _confidence(token, tagger)
        for token in doc
        if getattr(token, attribute) and token.idx in annotated
    }


def _found_spans(
    doc: Doc, reference: Doc, tagger: SequenceTagger | None, labels: set[str]
) -> Answers:
    spans: Sequence[Span] = doc.ents
    if tagger and not isinstance(tagger.target, TokenTarget):
        # As in the tagger's own score, labels that only other components know do not count.
        known = labels.union(tagger.labels)
        spans = [span for span in tagger.target.annotation(doc)[0] if span.label_ in known]
    unknown = {token.idx for token in reference if not token.ent_iob}
    return {
        _of_span(span): _confidence(span, tagger)
        for span in spans
        if unknown.isdisjoint(token.idx for token in span)
    }


def _found_span_group(doc: Doc, nlp: Language) -> Answers:
    kinds = SpanCategorizer, NestedSpanTagger
    keys = [pipe.key for _, pipe in nlp.pipeline if isinstance(pipe, kinds)]
    key = keys[-1] if keys else SPANCAT_KEY
    if key not in doc.spans:
        return {}
    spans = list(map(_of_span, doc.spans[key]))
    if (scores := doc.spans[key].attrs.get("scores")) is None:
        return dict.fromkeys(spans)
    return dict(zip(spans, map(float, scores), strict=True))


def _last_of(nlp: Language, kind: type[Scored]) -> Scored | None:
    return next((pipe for _, pipe in reversed(nlp.pipeline) if isinstance(pipe, kind)), None)


def _of_gold_answers(doc: Doc) -> Answers:
    if ANSWER_KEY not in doc.spans:
        return {}
    answers: Answers = {}
    for span, text in zip(doc.spans[ANSWER_KEY], answer_texts(doc), strict=True):
        start = span.start_char + max(span.text.find(text), 0)
        answers[Answer(start, start + len(text), ANSWER_LABEL)] = None
    return answers


def _found_answer(doc: Doc, reference: Doc, pipe: QuestionAnswerer | None) -> Answers:
    """The best answer. If its text is a gold answer's, it counts as that one, wherever it is."""
    if ANSWER_KEY not in reference.spans or not len(doc.spans.get(ANSWER_KEY, ())):
        return {}
    best, text = doc.spans[ANSWER_KEY][0], reference.text
    golds = _of_gold_answers(reference)
    alike = (gold for gold in golds if compare_answers(best.text, text[gold.start : gold.end])[0])
    return {next(alike, _of_span(best)): _confidence(best, pipe)}


def _cluster_names(clusters: Sequence[Sequence[Span]], first_number: int = 1) -> list[str]:
    """A cluster is named by a number, and by its first mention that is not a word like "she"."""
    telling = (next((m for m in own if len(m) > 1 or not m[0].is_stop), own[0]) for own in clusters)
    return [f"{n}: {mention.text:.30}" for n, mention in enumerate(telling, first_number)]


def _found_clusters(doc: Doc, reference: Doc, pipe: CoreferenceResolver | None) -> Answers:
    """A cluster takes the name of the gold one that it fits best, unless another fits better."""
    found, gold = clusters_of(doc), clusters_of(reference)
    names, gold_names = _cluster_names(found, len(gold) + 1), _cluster_names(gold)
    for ours, theirs in align_clusters(cluster_extents(doc), cluster_extents(reference)):
        names[ours] = gold_names[theirs]
    return _of_clusters(found, names, pipe)


def _of_clusters(
    clusters: Sequence[Sequence[Span]], names: Sequence[str], pipe: Scored | None = None
) -> Answers:
    return {
        Answer(mention.start_char, mention.end_char, name): _confidence(mention, pipe)
        for cluster, name in zip(clusters, names, strict=True)
        for mention in cluster
    }


def _of_text(doc: Doc, confidences: dict[str, float | None]) -> Answers:
    start, end = texts_of(doc)[1].start_char if is_pair(doc) else 0, len(doc.text)
    return {Answer(start, end, label): confidence for label, confidence in confidences.items()}


def _of_frames(doc: Doc) -> Answers:
    return {
        Argument(*_of_span(argument), frame.predicate.start_char): None
        for frame in group_frames(doc.spans.get(SRL_KEY, ()))
        for argument in frame.arguments
    }


def _of_span(span: Span) -> Answer:
    return Answer(span.start_char, span.end_char, span.label_)


def _of_token(token: Token, attribute: str) -> Answer:
    return Answer(token.idx, token.idx + len(token), getattr(token, f"{attribute}_"))


def _confidence(item: Span | Token, pipe: Scored | None) -> float | None:
    return item._.get(pipe.score_attr) if pipe else None
