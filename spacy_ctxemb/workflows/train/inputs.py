"""Reading all that `train` is given to learn from."""

import heapq
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from spacy.language import Language
from spacy.tokens import Doc

from ...corpora.options import ReadOptions
from ...corpora.reader import Data
from ...errors import CtxembError, warn
from ...io.class_names import Labels, read_class_names
from ...io.patterns import Patterns, read_patterns
from ...io.terminal import progress_bar
from ...pipeline.word_lists import compile_patterns, has_gazetteer
from ...tasks.task import Task
from ...templates.plan import Plan
from ...text.word_list import WordList
from ..raw_text import RawText
from .data import LabelledData
from .language import check_is_english
from .updating import last_classifier

# About half a million words, which is more than a run of a few minutes can learn from.
_MOST_CHARACTERS = 3_000_000


@dataclass(frozen=True)
class Material:
    """The inputs as they were read, with the plan that suits them.

    classes: the descriptions of `--labels` by their names. raw_docs: the text of `--texts`.
    """

    plan: Plan
    train: LabelledData
    dev: LabelledData | None
    classes: dict[str, str]
    raw_docs: list[Doc]
    word_list: WordList | None


@dataclass(frozen=True)
class Inputs:
    """What the user gives `train` to learn from and to score on, and how to read it."""

    data: Data | None
    dev: Data | None
    labels: Labels | None
    patterns: Patterns | None
    texts: RawText | None
    options: ReadOptions

    def check(self, task: Task) -> None:
        """Refuse a call that has nothing to learn from, or something that its task cannot use."""
        if self.labels is not None:
            task.require("--labels names the classes of", _classifies_texts)
        if self.texts:
            task.require("--texts is for", lambda t: _classifies_texts(t) or t.has_entities)
        can_classify = self.labels is not None and not task.has_spans
        can_tag = self.texts and self.patterns is not None and not task.has_classes
        if self.data is None and not (can_classify or can_tag):
            raise CtxembError(
                "Give labelled DATA. Without any, a classifier (--task textcat) needs --labels, "
                "and a tagger needs both --patterns and --texts."
            )

    def read(self, plan: Plan, say: Callable[[object], None], *, progress: bool) -> Material:
        """Read everything with the tokenizer that the pipeline will have."""
        nlp, options, task = plan.load_start(), self.options, plan.task
        old = last_classifier(nlp) if plan.continues and task.has_classes else None
        if old and options.multilabel is None:
            options = replace(options, multilabel=not old.is_exclusive)
        classes = {} if self.labels is None else read_class_names(self.labels, options.encoding)
        train = LabelledData(task, [], [], bool(options.multilabel))
        if self.data is not None:
            train = LabelledData.read(task, self.data, nlp, options, progress)
            say(options.summary)
            train = replace(train, task=task.for_data(train.docs, say))
            train.check_learnable([*classes, *(old.labels if old else ())])
        dev = None if self.dev is None else _read_dev(self.dev, nlp, options, train)
        raw_docs = []
        if self.texts:
            raw_docs = _read_raw(self.texts, nlp, options.encoding, plan.seed, progress)
        if not (plan.lang or plan.base):
            check_is_english(train.docs or raw_docs or [nlp.make_doc(" ".join(classes.values()))])
        plan = train.sized_plan(plan)
        if plan.preset == "accurate" and classes and not train.docs:
            # From class names alone, the larger sentence encoder is slower and no better on dev
            # data: 60.2 against 62.0 on Banking77, and 70.6 against 68.4 on CLINC150.
            plan = replace(plan, preset="balanced")
        names = options.word_list if train.task.has_spans else []
        if (word_list := self._read_word_list(plan, nlp, names)) is not None:
            say(f"The word list has the labels {', '.join(word_list.labels)}.")
            plan = replace(plan, gazetteer=not plan.continues)
        return Material(plan, train, dev, classes, raw_docs, word_list)

    def _read_word_list(
        self, plan: Plan, nlp: Language, names: list[tuple[str, str]]
    ) -> WordList | None:
        """The patterns, with the `names` that the data itself lists if the model can take them."""
        patterns, encoding = self.patterns, self.options.encoding
        if names and plan.can_match_names:
            patterns = [*([] if patterns is None else read_patterns(patterns, encoding)), *names]
        elif names:
            warn(
                "This model cannot take a new word list, so the data's lookup tables are left out."
            )
        if patterns is None:
            return None
        if plan.continues and not has_gazetteer(nlp, plan.component):
            raise CtxembError(
                "The pipeline of --from was trained without a word list, and cannot take one now. "
                "Leave out --patterns, or train a new model."
            )
        if not (plan.continues or plan.can_match_names):
            raise CtxembError(
                f"--preset {plan.preset} embeds each word by itself, and so cannot match a word "
                "list. With --patterns, choose another preset."
            )
        return compile_patterns(nlp, patterns, encoding, plan.component if plan.continues else None)


def _classifies_texts(task: Task) -> bool:
    return task.has_classes and not task.reads_pairs


def _read_dev(dev: Data, nlp: Language, options: ReadOptions, train: LabelledData) -> LabelledData:
    """Read the dev data as the training data was read."""
    name, multilabel = train.task.reads, train.is_multilabel or options.multilabel
    options = options.anew(task=name, multilabel=multilabel)
    data = LabelledData.read(train.task, dev, nlp, options)
    if data.is_multilabel and not train.is_multilabel:
        raise CtxembError(
            "The dev data has texts with several labels or none, and the training data has one "
            "for each text. Pass --multilabel if any number is allowed."
        )
    return data


def _read_raw(raw: RawText, nlp: Language, encoding: str, seed: int, progress: bool) -> list[Doc]:
    """The passages as Docs, in random order. Of a large corpus, an even sample is kept."""
    if raw.annotated:
        raise CtxembError(f"{raw.annotated[0]} holds annotated Docs, and --texts takes raw text.")
    generator = random.Random(seed)
    sample: list[tuple[float, str]] = []
    characters = 0
    passages = raw.passages(encoding)
    for text in progress_bar("Reading" if progress else None, passages, unit=" texts"):
        if text.strip():
            heapq.heappush(sample, (generator.random(), text))
            characters += len(text)
        while characters > _MOST_CHARACTERS:
            characters -= len(heapq.heappop(sample)[1])
    if not sample:
        raise CtxembError("--texts holds no text.")
    return [nlp.make_doc(text) for _, text in sorted(sample)]
