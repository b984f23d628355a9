"""The plan: all choices that decide a config, from which a task's template writes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from spacy.language import Language
from thinc.api import Config, to_numpy

from ..corpora.passages import learned_from_passages
from ..errors import CtxembError, check_choice, check_sizes
from ..pipeline.switches import reads_pairs
from ..tasks import TASKS, get_task
from ..tasks.task import Task
from ..tasks.tuning import Recipe, Transformer, Tuning
from ..text.languages import blank_pipeline, load_pipeline
from .escaping import as_json
from .presets import FROZEN_BASE_MODEL, PRESETS, Preset, choose_embeddings

_CONTINUED = Recipe(600, words=20_000, dropout=0.0, rate=0.0005)
# A light model's steps for that many words. A longer run would begin to learn the data's mistakes.
_LIGHT_STEPS, _LIGHT_WORDS, _LEAST_LIGHT_STEPS = 130, 20_000, 100


class Base:
    """The pipeline that `--base` or `--from` names, loaded by its name or folder.

    scores: the names of its components' scores. listeners: those that read a shared `tok2vec`.
    reads_passages: whether it was trained to read a sentence with its neighbours.
    """

    def __init__(self, name: str) -> None:
        self.nlp = nlp = load_pipeline(name)
        self.name = str(Path(name).absolute()) if Path(name).exists() else name
        self.components = list(nlp.component_names)
        self.has_vectors = nlp.vocab.vectors.size > 0
        metas = map(nlp.get_pipe_meta, self.components)
        self.scores = [score for meta in metas for score in meta.default_score_weights or ()]
        self.listeners = [listener for _, pipe in nlp.components for listener in _listeners(pipe)]
        self.reads_passages = learned_from_passages(nlp)

    @property
    def sets_sentences(self) -> list[str]:
        """The components that must run for the sentence boundaries to be set.

        Those are the ones that say they set them, those that may (functions), and their `tok2vec`.
        """
        setters = {
            name
            for name, pipe in self.nlp.pipeline
            if "token.is_sent_start" in self.nlp.get_pipe_meta(name).assigns
            or hasattr(pipe, "__code__")
        }
        return [name for name, pipe in self.nlp.pipeline if setters & {name, *_listeners(pipe)}]


def _listeners(pipe: object) -> list[str]:
    return getattr(pipe, "listening_components", [])


@dataclass(frozen=True)
class Plan:
    """What to train. Most fields are the options of `ctxemb init-config` and `ctxemb train`.

    preset: None is `small`, but with the bundled language model whatever the language.
    continues: train a component of `base` further, in place of adding one.
    vectors: a pipeline with static vectors. expects_vectors: one may still be named later.
    words: the size of the training data. labels: by default, those that the data has.
    balance: whether a classifier weighs all classes alike.
    prototypes: whether a classifier reads its sentence encoder. By default the data decides.
    threshold: for a tagger's own, unadjusted probabilities, in place of the task's.
    light: a small head over frozen vectors, which gives plain probabilities. On a short run that
        is also the more accurate model.
    """

    task: Task
    preset: str | None = "balanced"
    lang: str | None = None
    base: Base | None = None
    continues: bool = False
    embeddings: Sequence[str] | None = None
    lm: Sequence[str] = ()
    encoder: str = "bilstm"
    transformer: str | None = None
    gazetteer: bool = False
    vectors: str | None = None
    expects_vectors: bool = False
    multilabel: bool = False
    transfer: str | None = None
    joint: Task | None = None
    words: int | None = None
    max_steps: int | None = None
    seed: int = 0
    gpu: bool = False
    labels: Sequence[str] = ()
    balance: bool = True
    prototypes: bool | None = None
    threshold: float | None = None
    light: bool = False

    def __post_init__(self) -> None:
        check_choice("The preset", "small" if self.preset is None else self.preset, PRESETS)
        check_choice("--encoder", self.encoder, ("bilstm", "window"))
        check_sizes(words=self.words, **{"--max-steps": self.max_steps})
        if not (base := self.base):
            return
        if self.lang not in (None, base.nlp.lang):
            raise CtxembError(
                f"--lang is {self.lang}, but {base.name} is a pipeline for {base.nlp.lang}."
            )
        if not self.task.reads_pairs and any(reads_pairs(p) for _, p in base.nlp.pipeline):
            raise CtxembError(
                f"{base.name} reads pairs of texts, and --task {self.task.name} has only single "
                "texts."
            )

    def config(self) -> Config:
        """The config, not interpolated, so that a saved pipeline keeps its variables."""
        return Config().from_str(self.text(), interpolate=False)

    def text(self) -> str:
        """The config as a file, with comments."""
        task, base = self.task, self.base
        if self.multilabel:
            task.require("--multilabel is for", lambda each: not each.has_spans)
        if base:
            task.check_base(base.nlp, base.name)
        start = base.nlp if base else blank_pipeline(self.language)
        tokenizer = Config({"nlp": {"tokenizer": start.config.interpolate()["nlp"]["tokenizer"]}})
        template = _TEMPLATES.get_template(f"{'joint' if self.joint else task.template}.cfg.jinja")
        return template.render(
            plan=self,
            task=task,
            base=base,
            name=self.component,
            tokenizer=tokenizer.to_str().removeprefix("[nlp]").strip(),
            recipe=self._recipe(),
            precision=self._preset.precision,
            **self._components(),
            **self._layers(),
        )

    @property
    def language(self) -> str:
        """That of `base`, or `lang`, or English."""
        return (self.base.nlp.lang if self.base else self.lang) or "en"

    @property
    def can_match_names(self) -> bool:
        """Whether the model can be given a new word list."""
        return not self.continues and self._preset.encoder != "words"

    @cached_property
    def component(self) -> str:
        """The name of the component that is trained."""
        if self.base and self.continues:
            return _to_continue(self.task, self.base)
        name = "textcat_multilabel" if self.multilabel else self.task.component
        while self.base and name in self.base.components:
            name += f"_{self.task.name}"
        return name

    def load_start(self) -> Language:
        """`base`, or a blank pipeline. Its tokenizer is the one that reads the data."""
        nlp = self.base.nlp if self.base else blank_pipeline(self.language)
        if self.vectors:
            own, given = nlp.vocab.vectors, load_pipeline(self.vectors).vocab.vectors
            if not given.size:
                raise CtxembError(
                    f"{self.vectors} has no static vectors. For --vectors name a pipeline that "
                    "has, such as en_core_web_lg."
                )
            if own.size and not np.array_equal(to_numpy(own.data), to_numpy(given.data)):  # type: ignore[no-untyped-call]
                raise CtxembError(
                    "The components of --base need its own vectors, so leave out --vectors."
                )
        return nlp

    @property
    def _preset(self) -> Preset:
        return PRESETS["small" if self.continues else self.preset or "small"]

    @property
    def _tuning(self) -> Tuning:
        tuning: Tuning = getattr(self.task, self.preset or "small")
        return tuning.for_run(self.language, self.words, self.gpu)

    def _recipe(self) -> Recipe:
        recipe = _CONTINUED if self.continues else self._tuning.recipe or self.task.recipe
        if self.words:
            recipe = recipe.for_corpus(self.words)
        if self.light:
            steps = max(_LEAST_LIGHT_STEPS, int(_LIGHT_STEPS * sqrt(recipe.words / _LIGHT_WORDS)))
            rate = 0.004 if self.task.has_encoder else 0.003
            recipe = replace(recipe, optimizer="Adam.v1", decay=0.01, rate=rate, warmup_steps=10)
            recipe = replace(recipe, steps=steps)
        return replace(recipe, steps=self.max_steps or recipe.steps)

    def _components(self) -> dict[str, Any]:
        """For the template: the pipeline, the trained components' settings, and the scores."""
        task, base, name, joint = self.task, self.base, self.component, self.joint
        pipeline, multilabel = list(base.components if base else ()), self.multilabel
        if base and self.continues:
            trained = {name: (task, task.components_in(base.nlp)[name])}
            multilabel = getattr(base.nlp.get_pipe(name), "support_missing_values", False)
        elif joint:
            beside = task.has_entities and joint.has_entities
            trained = {
                name: (task, task.settings(beside_entities=beside)),
                f"{name}_{joint.name}": (joint, joint.settings(beside_entities=beside)),
            }
            pipeline = ["tok2vec", *trained]
        else:
            trained = {name: (task, task.settings(beside_entities=base is not None))}
            pipeline.append(name)
        # Only the first task's score chooses the best model.
        own, *others = (each.score_weights(settings) for each, settings in trained.values())
        weights: dict[str, float | None] = {**own, **{s: 0.0 for each in others for s in each}}
        for score in (*task.hidden_scores, *(base.scores if base else ())):
            weights.setdefault(score, None)
        return {
            "pipeline": pipeline,
            "trained": trained,
            "multilabel": multilabel,
            "score_weights": weights,
        }

    def _layers(self) -> dict[str, Any]:
        """For the template: the embedders with their sources and transformers, and the encoder."""
        if self.base and self.continues:
            return {"embeddings": [], "sources": {}, "reads_passages": self.base.reads_passages}
        preset, tuning, usual = self._preset, self._tuning, self._usual_embeddings()
        stack, sources = choose_embeddings(self.embeddings, self.lm, self.language, usual)
        encoder = "window" if self.light and self.task.has_encoder else self.encoder
        # The encoder of `fast` takes only embedders that read no further than the word.
        if encoder == "bilstm" and not (self.gazetteer or sources):
            encoder = preset.encoder
        if self.gazetteer:
            stack.append("gazetteer")
        transformer = tuning.transformer or preset.transformer
        sentence_encoder, reads_passages = None, False
        if "transformer" in stack:
            transformer = self._chosen(transformer or FROZEN_BASE_MODEL)
            reads_passages = self.task.can_cut and transformer.context == "doc"
            # A stack of the user's own must not be passed over for a sentence encoder.
            is_usual = set(stack) <= {*usual, "vectors"} and not self.lm
            if tuning.sentence_encoder and is_usual and self.prototypes is not False:
                sentence_encoder = self._chosen(tuning.sentence_encoder)
        elif self.transformer:
            raise CtxembError(
                "--transformer takes the place of the preset's, and this model has none. Choose "
                "--preset balanced, accurate or fast."
            )
        return {
            "embeddings": stack,
            "sources": sources,
            "encoder": encoder,
            "transformer": transformer,
            "sentence_encoder": sentence_encoder,
            "reads_passages": reads_passages,
        }

    def _usual_embeddings(self) -> list[str]:
        stack = self._preset.embeddings_for(self.language if self.preset else "en")
        omitted = set(self._tuning.omitted)
        if not (self.vectors or self.expects_vectors or (self.base and self.base.has_vectors)):
            omitted.add("vectors")
        if self.light and {"flair", "transformer"}.intersection(stack):
            omitted.add("charcnn")  # It would take most of the time.
        return [name for name in stack if name not in omitted]

    def _chosen(self, usual: Transformer) -> Transformer:
        """The user's model with the preset's settings, cut down if it has too few layers."""
        if not (name := self.transformer):
            return usual
        from ..nn.embed.transformer_import import supported_config  # It needs torch.

        if Path(name).is_dir():
            name = str(Path(name).absolute())
        available = supported_config(name).num_hidden_layers
        depth = available if usual.depth is None else min(usual.depth, available)
        return replace(
            usual,
            english=name,
            multilingual=name,
            depth=None if usual.depth is None else depth,
            layers=min(usual.layers, max(depth, 1)),
            fine_tune=min(usual.fine_tune, depth),
        )


def _to_continue(task: Task, base: Base) -> str:
    task.require("--continue and --from are for", lambda each: each.can_continue)
    if names := list(task.components_in(base.nlp)):
        return names[-1]
    cause = f"{base.name} has no {task.factories[0]} for --task {task.name} to train further."
    others = (t.name for t in map(get_task, TASKS) if t.can_continue and t.components_in(base.nlp))
    if other := next(others, None):
        cause += f" For the component that it has, pass --task {other}."
    raise CtxembError(f"{cause} To add a new component to it, give it only as --base.")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["json"] = as_json
