"""The student: its config, and a training run that can be stopped and resumed."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import srsly
from spacy.language import Language
from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import load_config
from thinc.api import Config, ConfigValidationError

from ...analysis.errors import predict_records
from ...errors import CtxembError
from ...io.atomic import write_atomically
from ...io.config_paths import name_for_config
from ...io.interrupts import uninterrupted
from ...tasks import get_task
from ...templates.plan import Plan
from ...templates.presets import PRESETS
from ...text.languages import load_pipeline
from ..train.fitting import Fitted, fit, set_max_steps
from ..train.thresholds import best_threshold, get_threshold, lowest_threshold, set_threshold
from .corpus import StudentCorpus, input_for
from .teacher import Teacher


class Student:
    """A config that fits the teacher's task and labels.

    source: a preset's name, a config file, or a Config.
    """

    def __init__(
        self,
        source: str | Path | Config,
        teacher: Teacher,
        vectors: str | None,
        seed: int | None,
        max_steps: int | None,
    ) -> None:
        self._max_steps = max_steps
        self._source, self._teacher, self._vectors, self._seed = source, teacher, vectors, seed
        self.config = self._base_config(words=None)
        if vectors and not load_pipeline(vectors).vocab.vectors.size:
            raise CtxembError(f"{vectors} has no static vectors. Name one such as en_core_web_lg.")
        frozen = self.config["training"].get("frozen_components", [])
        trained = [name for name in self.config["nlp"]["pipeline"] if name not in frozen]
        if not trained:
            raise CtxembError("The student's config has no component to train.")
        self.component: str = trained[-1]
        block = self.config["components"][self.component]
        if (learned := _annotation_of(block)) not in (None, teacher.annotation):
            raise CtxembError(
                f"The config learns {learned}, and the teacher gives {teacher.annotation}. "
                f"Write one with `ctxemb init-config --task {teacher.task}`."
            )
        training = self.config["training"]
        if not (max_steps or training.get("max_steps", 1) or training.get("patience", 1)):
            raise CtxembError("The text is streamed without epochs, so give --max-steps.")

    def plan(self, corpus: StudentCorpus, labels: Sequence[str]) -> None:
        """Fit the config to the amount of text, and to a corpus that is streamed.

        Afterwards `key` names this run.
        """
        self.config = config = self._base_config(corpus.words)
        set_max_steps(config, self._max_steps)
        training, block = config["training"], config["components"][self.component]
        training["max_epochs"] = -1
        if self._seed is not None:
            training["seed"] = self._seed
        # A stream is not read to its end before training. spaCy's `ner` adds labels as it goes.
        if block.get("factory") not in ("ner", None):
            initialize = config.setdefault("initialize", {}).setdefault("components", {})
            initialize[self.component] = {**initialize.get(self.component, {}), "labels": [*labels]}
        self._corpus, self._labels = corpus, labels
        inputs = self._vectors, [file.name for file in corpus.files]
        digest = hashlib.sha256(f"{config.to_str()} {inputs}".encode())
        for tokens in corpus.gold.tokens:
            digest.update(tokens.tobytes())
        self.key = digest.hexdigest()

    def train(self, dev: list[Doc], is_gold: bool, state: Path, gpu_id: int, quiet: bool) -> Fitted:
        """Run spaCy's loop. The weights are saved to `state` as they improve, and read from it.

        is_gold: false if the teacher labelled `dev`. Its Docs then get the student's own tokens.
        """
        saved = _read_state(state, self.key)
        done = saved.get("step", 0)

        def prepare(nlp: Language) -> None:
            self._copy_tokenizer(nlp)
            for name, weights in saved.get("weights", {}).items():
                nlp.get_pipe(name).from_bytes(weights, exclude=["vocab"])  # type: ignore[attr-defined]

        def keep(step: int, weights: dict[str, bytes]) -> None:
            if step:
                content = {"key": self.key, "step": done + step, "weights": weights}
                write_atomically(state, srsly.msgpack_dumps(content))

        def dev_examples(nlp: Language) -> list[Example]:
            return [self._example(input_for(nlp, doc, is_gold), doc) for doc in dev]

        with name_for_config(self._vectors) as vectors:
            config = _rest_of(self.config, done).copy()
            if vectors:
                config.setdefault("initialize", {})["vectors"] = vectors
            fitted = fit(
                config,
                self._examples,
                dev_examples,
                gpu_id=gpu_id,
                title=None if quiet else "Training the student",
                prepare=prepare,
                on_best=keep,
            )
        nlp, name = fitted.nlp, self.component
        with uninterrupted():
            if (threshold := get_threshold(nlp, name)) is not None:
                with lowest_threshold(nlp, name):
                    records = predict_records(nlp, dev_examples(nlp), self._teacher.task)
                set_threshold(nlp, name, best_threshold(records, threshold))
            self._write_where_the_teacher_does(nlp)
            step = done + fitted.step
            nlp.meta["report"] = {"run": self.key, "step": step, "interrupted": fitted.interrupted}
        return fitted

    def _examples(self, nlp: Language) -> Iterator[Example]:
        return (self._example(each.predicted, each.reference) for each in self._corpus(nlp))

    def _example(self, doc: Doc, reference: Doc) -> Example:
        factory = self.config["components"][self.component].get("factory")
        if factory in ("textcat", "textcat_multilabel") and (cats := reference.cats):
            # spaCy's own classifiers take only 0 and 1.
            best = max(cats, key=cats.__getitem__) if factory == "textcat" else None
            reference = reference.copy()
            reference.cats = {
                label: float(label == best if best else p >= 0.5) for label, p in cats.items()
            }
        return Example(doc, reference)

    def _write_where_the_teacher_does(self, nlp: Language) -> None:
        """A preset learns from `doc.ents` or `token.tag_`. The saved one can write elsewhere."""
        teacher = self._teacher
        fits = teacher.target != "pos" or set(self._labels) <= UNIVERSAL_TAGS.keys()
        if (
            isinstance(self._source, str)
            and self._source in PRESETS
            and fits
            and teacher.annotation != "categories"
        ):
            nlp.get_pipe_config(self.component).update(
                target=teacher.target, spans_key=teacher.spans_key
            )

    def _base_config(self, words: int | None) -> Config:
        source, teacher = self._source, self._teacher
        if isinstance(source, Config):
            return source.copy()
        if source not in PRESETS:
            return _read_config(Path(source))
        return Plan(
            get_task(teacher.task),
            str(source),
            teacher.nlp.lang or "xx",
            expects_vectors=bool(self._vectors),
            multilabel=teacher.is_multilabel,
            words=words,
            # The teacher's probabilities already weigh the classes as it was taught to.
            balance=False,
        ).config()

    def _copy_tokenizer(self, nlp: Language) -> None:
        """The teacher's labels are on its own tokens, which its rules may cut in their own way."""
        ours: Any = nlp.tokenizer
        theirs: Any = self._teacher.nlp.tokenizer
        if self._teacher.nlp.lang == nlp.lang and type(theirs) is type(ours) is Tokenizer:
            ours.from_bytes(theirs.to_bytes(exclude=["vocab"]))


def _annotation_of(block: dict[str, Any]) -> str | None:
    """What a config's component learns, if its factory is one that we know."""
    factory = block.get("factory", "")
    if factory == "ctxemb_tagger":
        return "tags" if block.get("target") in ("tag", "pos") else "spans"
    known: dict[str, str] = {"ner": "spans", "tagger": "tags"}
    return "categories" if "textcat" in factory else known.get(factory)


def _read_config(path: Path) -> Config:
    if not path.is_file():
        raise CtxembError(f"--config {path} is no file, and none of {', '.join(PRESETS)}.")
    try:
        config = load_config(path, interpolate=False)
    except (ConfigValidationError, UnicodeDecodeError) as error:
        raise CtxembError(f"{path} is not a valid config. {str(error).strip()}") from error
    if lacking := [part for part in ("nlp", "components", "training") if part not in config]:
        raise CtxembError(f"{path} is not a config for training: it has no [{lacking[0]}].")
    return config


def _read_state(path: Path, key: str) -> dict[str, Any]:
    """What an earlier run saved, unless that run had another config or text."""
    with suppress(OSError, ValueError):
        if (saved := srsly.msgpack_loads(path.read_bytes()))["key"] == key:
            return dict(saved)
    return {}


def _rest_of(config: Config, done: int) -> Config:
    """The config for the steps that are left. A falling learning rate goes on from where it was."""
    steps = config.interpolate()["training"].get("max_steps") if done else None
    if not steps:
        return config
    rest = config.copy()
    rest["training"]["max_steps"] = left = max(steps - done, 1)
    schedule = rest["training"].get("optimizer", {}).get("learn_rate")
    if isinstance(schedule, dict) and isinstance(schedule.get("initial_rate"), float):
        schedule["initial_rate"] *= left / steps
    return rest
