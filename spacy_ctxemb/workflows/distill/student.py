"""The student: its config, and a training run that can be stopped and resumed."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import srsly
from spacy.language import Language
from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokenizer import Tokenizer
from spacy.training import Example
from spacy.util import load_config
from thinc.api import Config, ConfigValidationError

from ...analysis.errors import predict_records
from ...errors import CtxembError
from ...io.atomic import write_atomically
from ...io.interrupts import uninterrupted
from ...tasks import task_of
from ...templates.escaping import name_for_config
from ...templates.plan import Plan
from ...templates.presets import PRESETS
from ...text.languages import load_pipeline
from ..train.fitting import Fitted, fit, set_max_steps
from ..train.thresholds import best_threshold, get_threshold, lowest_threshold, set_threshold
from .examples import StudentCorpus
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
        self._teacher, self._vectors, self._seed = teacher, vectors, seed
        self._preset: Plan | None = None
        if isinstance(source, str) and source in PRESETS:
            self._preset = Plan(
                teacher.task,
                source,
                teacher.nlp.lang or "xx",
                expects_vectors=bool(vectors),
                multilabel=teacher.is_multilabel,
                max_steps=max_steps,
                balance=False,  # The teacher's probabilities weigh the classes as it was taught to.
            )
        self.config = self._preset.config() if self._preset else _own_config(source, max_steps)
        if vectors and not load_pipeline(vectors).vocab.vectors.size:
            raise CtxembError(f"{vectors} has no static vectors. Name one such as en_core_web_lg.")
        frozen = self.config["training"].get("frozen_components", [])
        trained = [name for name in self.config["nlp"]["pipeline"] if name not in frozen]
        if not trained:
            raise CtxembError("The student's config has no component to train.")
        self.component: str = trained[-1]
        block, task = self.config["components"][self.component], teacher.task
        self._factory = block.get("factory")
        if (learned := task_of(block)) and not task.is_done_by(block):
            raise CtxembError(
                f"The config learns --task {learned.name}, and the teacher gives {task.name}. "
                f"Write one with `ctxemb init-config --task {task.name}`."
            )

    def plan(self, corpus: StudentCorpus, labels: Collection[str]) -> None:
        """Fit the config to the amount of text, and to a corpus that is streamed.

        Afterwards `key` names this run.
        """
        self._corpus, self._labels = corpus, labels
        if self._preset:
            self.config = replace(self._preset, words=corpus.words).config()
        self.config["training"]["max_epochs"] = -1
        if self._seed is not None:
            self.config["training"]["seed"] = self._seed
        # A stream is not read to its end before training. spaCy's `ner` adds labels as it goes.
        if self._factory not in ("ner", None):
            blocks = self.config.setdefault("initialize", {}).setdefault("components", {})
            blocks.setdefault(self.component, {})["labels"] = self._label_data()
        inputs = self._vectors, [file.name for file in corpus.files]
        digest = hashlib.sha256(f"{self.config.to_str()} {inputs}".encode())
        for tokens in corpus.gold.tokens:
            digest.update(tokens.tobytes())
        self.key = digest.hexdigest()

    def train(self, state: Path, gpu_id: int, quiet: bool) -> Fitted:
        """Run spaCy's loop. The weights are saved to `state` as they improve, and read from it."""
        saved, corpus = _read_state(state, self.key), self._corpus
        done = saved.get("step", 0)

        def prepare(nlp: Language) -> None:
            self._copy_tokenizer(nlp)
            for name, weights in saved.get("weights", {}).items():
                nlp.get_pipe(name).from_bytes(weights, exclude=["vocab"])  # type: ignore[attr-defined]

        def keep(step: int, weights: dict[str, bytes]) -> None:
            if step:
                content = {"key": self.key, "step": done + step, "weights": weights}
                write_atomically(state, srsly.msgpack_dumps(content))

        with name_for_config(self._vectors) as vectors:
            config = _rest_of(self.config, done)
            if vectors:
                config.setdefault("initialize", {})["vectors"] = vectors
            fitted = fit(
                config,
                lambda nlp: self._learnable(corpus(nlp)),
                lambda nlp: list(self._learnable(corpus.dev_examples(nlp))),
                gpu_id=gpu_id,
                title=None if quiet else "Training the student",
                prepare=prepare,
                on_best=keep,
            )
        nlp, name, task = fitted.nlp, self.component, self._teacher.task.name
        with uninterrupted():
            if (threshold := get_threshold(nlp, name)) is not None:
                with lowest_threshold(nlp, name):
                    records = predict_records(nlp, corpus.dev_examples(nlp), task)
                set_threshold(nlp, name, best_threshold(records, threshold))
            self._write_where_the_teacher_does(nlp)
            step = done + fitted.step
            nlp.meta["report"] = {"run": self.key, "step": step, "interrupted": fitted.interrupted}
        return fitted

    def _label_data(self) -> object:
        """The labels as the component takes them. One with two halves has a list for each."""
        teacher, labels = self._teacher, set(self._labels)
        if not (teacher.classes and teacher.target):
            return sorted(labels)
        classes = set(map(teacher.new_name, teacher.classes)).union(*self._corpus.gold.cats)
        slots = (labels - classes) | (labels & set(map(teacher.new_name, teacher.marks)))
        return {"intent": sorted(classes), "slots": sorted(slots)}

    def _learnable(self, examples: Iterable[Example]) -> Iterator[Example]:
        """spaCy's own classifiers take only 0 and 1, and not a teacher's probabilities."""
        for example in examples:
            if self._factory in ("textcat", "textcat_multilabel") and (cats := example.y.cats):
                best = max(cats, key=cats.__getitem__) if self._factory == "textcat" else None
                example = Example(example.predicted, example.reference.copy())
                example.reference.cats = {
                    label: float(label == best if best else p >= 0.5) for label, p in cats.items()
                }
            yield example

    def _write_where_the_teacher_does(self, nlp: Language) -> None:
        """A preset learns from `doc.ents` or `token.tag_`. The saved one can write elsewhere."""
        teacher, block = self._teacher, nlp.get_pipe_config(self.component)
        fits = teacher.target != "pos" or set(self._labels) <= UNIVERSAL_TAGS.keys()
        if self._preset and "target" in block and fits:
            block.update(target=teacher.target, spans_key=teacher.spans_key)

    def _copy_tokenizer(self, nlp: Language) -> None:
        """The teacher's labels are on its own tokens, which its rules may cut in their own way."""
        ours: Any = nlp.tokenizer
        theirs: Any = self._teacher.nlp.tokenizer
        if self._teacher.nlp.lang == nlp.lang and type(theirs) is type(ours) is Tokenizer:
            ours.from_bytes(theirs.to_bytes(exclude=["vocab"]))


def _own_config(source: str | Path | Config, max_steps: int | None) -> Config:
    """The user's config, with the number of steps that a stream needs."""
    if isinstance(source, Config):
        config = source.copy()
    elif not Path(source).is_file():
        raise CtxembError(f"--config {source} is no file, and none of {', '.join(PRESETS)}.")
    else:
        try:
            config = load_config(source, interpolate=False)
        except (ConfigValidationError, UnicodeDecodeError) as error:
            raise CtxembError(f"{source} is not a valid config. {str(error).strip()}") from error
        if lacking := [part for part in ("nlp", "components", "training") if part not in config]:
            raise CtxembError(f"{source} is not a config for training: it has no [{lacking[0]}].")
    set_max_steps(config, max_steps)
    training = config["training"]
    if not (training.get("max_steps", 1) or training.get("patience", 1)):
        raise CtxembError("The text is streamed without epochs, so give --max-steps.")
    return config


def _read_state(path: Path, key: str) -> dict[str, Any]:
    """What an earlier run saved, unless that run had another config or text."""
    with suppress(OSError, ValueError):
        if (saved := srsly.msgpack_loads(path.read_bytes()))["key"] == key:
            return dict(saved)
    return {}


def _rest_of(config: Config, done: int) -> Config:
    """A copy for the steps that are left. A falling learning rate goes on from where it was."""
    rest = config.copy()
    if done and (steps := config.interpolate()["training"].get("max_steps")):
        rest["training"]["max_steps"] = left = max(steps - done, 1)
        schedule = rest["training"].get("optimizer", {}).get("learn_rate")
        if isinstance(schedule, dict) and isinstance(schedule.get("initial_rate"), float):
            schedule["initial_rate"] *= left / steps
    return rest
