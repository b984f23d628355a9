"""The student: its config, and a training run that can be stopped and resumed."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import srsly
from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import load_config
from thinc.api import Config, ConfigValidationError

from ...corpora.reader import unannotated
from ...errors import CtxembError
from ...io.outputs import write_atomically
from ...tasks import get_task
from ...templates import make_config, tagger_score_weights
from ...templates.presets import PRESETS
from ...text.languages import load_pipeline
from ..fitting import Fitted, fit
from .corpus import StudentCorpus
from .teacher import Teacher

_EVALUATIONS = 6


class Student:
    """A config that fits the teacher's task and labels.

    source: a preset's name, a config file, or a Config.
    """

    def __init__(
        self, source: str | Path | Config, teacher: Teacher, vectors: str | None, seed: int | None
    ) -> None:
        self._source, self._teacher, self._vectors, self._seed = source, teacher, vectors, seed
        self.config = self._base_config(words=None)
        if vectors and not load_pipeline(vectors).vocab.vectors.size:
            raise CtxembError(f"{vectors} has no static vectors. Name one such as en_core_web_lg.")
        frozen = self.config["training"].get("frozen_components", [])
        trained = [name for name in self.config["nlp"]["pipeline"] if name not in frozen]
        if not trained:
            raise CtxembError("The student's config has no component to train.")
        self.component: str = trained[-1]
        factory = self.config["components"][self.component].get("factory", "")
        if factory and ("textcat" in factory) != (teacher.annotation == "categories"):
            raise CtxembError(
                f"The student's config trains a {factory}, which cannot learn the teacher's task. "
                f"Write one with `ctxemb init-config --task {teacher.task}`."
            )

    def plan(self, words: int, labels: Sequence[str], max_steps: int | None) -> None:
        """Fit the config to this much text, and to a corpus that is streamed."""
        self.config = config = self._base_config(words)
        training, block = config["training"], config["components"][self.component]
        if steps := max_steps:
            training |= {"max_steps": steps, "eval_frequency": -(-steps // _EVALUATIONS)}
        training["max_epochs"] = -1
        if self._seed is not None:
            training["seed"] = self._seed
        if self._vectors:
            config.setdefault("initialize", {})["vectors"] = self._vectors
        # A stream is not read to its end before training. spaCy's `ner` adds labels as it goes.
        if block.get("factory") not in ("ner", None):
            initialize = config.setdefault("initialize", {}).setdefault("components", {})
            initialize[self.component] = {**initialize.get(self.component, {}), "labels": [*labels]}

    def train(
        self, corpus: StudentCorpus, dev: Sequence[Doc], state: Path, gpu_id: int, quiet: bool
    ) -> Fitted:
        """Run spaCy's loop. The weights are saved to `state` as they improve, and read from it."""
        key = hashlib.sha256(f"{self.config.to_str()} {corpus.words}".encode()).hexdigest()
        saved = _read_state(state, key)
        done = saved.get("step", 0)

        def prepare(nlp: Language) -> None:
            self._copy_tokenizer(nlp)
            for name, weights in saved.get("weights", {}).items():
                nlp.get_pipe(name).from_bytes(weights, exclude=["vocab"])  # type: ignore[attr-defined]

        def keep(step: int, weights: dict[str, bytes]) -> None:
            if step:
                content = {"key": key, "step": done + step, "weights": weights}
                write_atomically(state, srsly.msgpack_dumps(content))

        fitted = fit(
            _rest_of(self.config, done),
            corpus,
            lambda nlp: [Example(unannotated(doc, True, nlp.vocab), doc) for doc in dev],
            gpu_id=gpu_id,
            title=None if quiet else "Training the student",
            prepare=prepare,
            on_best=keep,
        )
        fitted.step += done
        return fitted

    def _base_config(self, words: int | None) -> Config:
        source, teacher = self._source, self._teacher
        if isinstance(source, Config):
            return source.copy()
        if source not in PRESETS:
            return _read_config(Path(source))
        lang, preset = teacher.nlp.lang or "xx", PRESETS[str(source)]
        usual = preset.embeddings_for(lang, get_task(teacher.task))
        stack = [name for name in usual if name != "vectors" or self._vectors]
        text = make_config(
            teacher.task,
            lang=lang,
            preset=str(source),
            embeddings=stack,
            multilabel=teacher.is_multilabel,
            words=words,
        )
        config = Config().from_str(text, interpolate=False)
        if teacher.annotation == "categories":
            # The teacher's probabilities already weigh the classes as it was taught to.
            config["components"][config["nlp"]["pipeline"][-1]]["balance"] = False
        else:
            target = {"target": teacher.target, "spans_key": teacher.spans_key}
            config["components"]["ctxemb_tagger"] |= target
            config["training"]["score_weights"] = tagger_score_weights(**target)
        return config

    def _copy_tokenizer(self, nlp: Language) -> None:
        """The teacher's labels are on its own tokens, which its rules may cut in their own way."""
        theirs = self._teacher.nlp
        if theirs.lang == nlp.lang and type(theirs.tokenizer) is type(nlp.tokenizer) is Tokenizer:
            nlp.tokenizer.from_bytes(theirs.tokenizer.to_bytes(exclude=["vocab"]))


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
