"""Running spaCy's training loop from Python, and getting the best pipeline back.

The batches, updates and evaluations are those of `spacy train`. What differs is around them: the
data may be in memory, the best weights stay in memory too, and Ctrl-C loses nothing.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from spacy.language import Language
from spacy.schemas import ConfigSchemaTraining
from spacy.tokens import Doc
from spacy.training import Example, loop
from spacy.util import dot_to_object, get_sourced_components, load_model_from_config, registry
from thinc.api import Config, ConfigValidationError, Model, Optimizer, fix_random_seed

from ...corpora.corpus import Corpus, make_corpus
from ...errors import CtxembError
from ...io.interrupts import uninterrupted
from ...io.terminal import progress_bar
from ...layers.shim import TorchShim
from ...nn.devices import select_device
from ...pipeline.calibrating import calibrate_classifiers

# Annotated Docs, or a function that makes the examples.
Source = Sequence[Doc] | Corpus
# It takes the step, and the saved form of each trained component by its name.
OnBest = Callable[[int, dict[str, bytes]], None]

# A streamed corpus may be endless, so `spacy train` initialises on this many of its examples.
_STREAM_SAMPLE = 100
_EVALUATIONS = 6
_DATA_CHECK = "spacy-ctxemb.check_data.v1"
# The keys of `[training]` that spaCy's loop takes under their own names.
_LOOP_SETTINGS = (
    "accumulate_gradient",
    "annotating_components",
    "before_update",
    "dropout",
    "eval_frequency",
    "max_steps",
    "patience",
)


@dataclass
class Fitted:
    """The result of a run.

    nlp: the pipeline, with the weights that scored best on the dev data, or else the last ones.
    step: the step that those weights are from, counted from 0 as in spaCy's log.
    score, scores: their weighted dev score, and all that `nlp.evaluate` gave. Without dev data
        these are None and empty.
    interrupted: whether Ctrl-C ended the run.
    """

    nlp: Language
    step: int = 0
    score: float | None = None
    scores: dict[str, Any] = field(default_factory=dict)
    interrupted: bool = False


class FrozenVectors:
    """The caches of a pipeline's frozen layers, kept beyond the life of that pipeline.

    A cache is found by its layer's place in the pipeline, so all runs must have the same layers.
    """

    def __init__(self) -> None:
        self._caches: dict[tuple[str, int], Any] = {}

    def collect_from(self, nlp: Language) -> None:
        """Take the caches away from a pipeline, which then embeds each text anew."""
        for place, shim in _frozen_shims(nlp):
            if shim.has_derived("cache"):
                self._caches[place] = shim._derived.pop("cache")

    def lend_to(self, nlp: Language) -> None:
        """Let a pipeline read the caches and add to them, in training and in prediction."""
        for place, shim in _frozen_shims(nlp):
            if place in self._caches:
                shim._derived["cache"] = self._caches[place]


def _frozen_shims(nlp: Language) -> Iterator[tuple[tuple[str, int], TorchShim]]:
    for name, pipe in nlp.pipeline:
        if isinstance(model := getattr(pipe, "model", None), Model):
            for number, shim in enumerate(shim for layer in model.walk() for shim in layer.shims):
                if isinstance(shim, TorchShim) and not shim.trainable:
                    yield (name, number), shim


def fit(
    config: Config,
    train: Source,
    dev: Source | None = None,
    *,
    gpu_id: int = -1,
    title: str | None = "Training",
    before_init: Callable[[Language], None] | None = None,
    prepare: Callable[[Language], None] | None = None,
    frozen_vectors: FrozenVectors | None = None,
    on_best: OnBest | None = None,
) -> Fitted:
    """Build the pipeline of a config and train it. A classifier is also calibrated on `dev`.

    config: not interpolated, so that the saved pipeline keeps its variables.
    train, dev: Docs are read with the settings of `[corpora]`. A function is used as it is.
        With `max_epochs = -1` it is called again for each pass, and never held in memory.
    title: of the progress bar. None shows nothing.
    before_init: is called with the pipeline before it has weights.
    prepare: is called with the initialised pipeline, before the first update.
    frozen_vectors: share one between runs of a config, and each text is embedded only once.
    on_best: is called whenever the dev score improves.
    """
    select_device(gpu_id)
    if config.get("vars", {}).get("transformer"):
        gc.collect()  # A pipeline refers to itself, so earlier runs still hold their large models.
    nlp, settings = _build(config)
    corpus = _corpus(nlp, train, settings["train_corpus"])
    if before_init:
        before_init(nlp)
    _initialize(nlp, config, settings, corpus)
    if prepare:
        prepare(nlp)
    if settings["max_epochs"] != -1 and next(iter(corpus(nlp)), None) is None:
        return Fitted(nlp)  # A classifier may have placed its classes, and need no update.
    if frozen_vectors:
        frozen_vectors.lend_to(nlp)
    best = _BestWeights(nlp, settings, dev, on_best)
    unevaluated_step = _run(nlp, settings, corpus, best, title)
    with uninterrupted() as signal:
        if unevaluated_step is not None:
            with nlp.use_params(settings["optimizer"].averages):
                best.evaluate(unevaluated_step, is_last=True)
        if frozen_vectors:
            frozen_vectors.collect_from(nlp)
        best.restore()
        if frozen_vectors:
            frozen_vectors.lend_to(nlp)
        if best.dev:
            calibrate_classifiers(nlp, best.dev(nlp))
        best.fitted.nlp = loop.create_before_to_disk_callback(settings["before_to_disk"])(nlp)
    best.fitted.interrupted |= signal.came
    return best.fitted


def set_max_steps(config: Config, steps: int | None) -> None:
    """Give a config another number of steps, with as many evaluations as a generated one has."""
    if steps:
        config["training"] |= {"max_steps": steps, "eval_frequency": -(-steps // _EVALUATIONS)}


def read_examples(nlp: Language, docs: Sequence[Doc], reader: str = "corpora.dev") -> list[Example]:
    """The examples that a reader of the pipeline's generated config makes of Docs."""
    return list(_corpus(nlp, docs, reader)(nlp))


def _corpus(nlp: Language, source: Source, reader: str) -> Corpus:
    if callable(source):
        return source
    if not source:
        return lambda _: []
    section = dot_to_object(nlp.config.interpolate(), reader)
    settings = {key: value for key, value in section.items() if key not in ("@readers", "path")}
    return make_corpus(list(source), **settings)


def _build(config: Config) -> tuple[Language, dict[str, Any]]:
    """The pipeline without weights, and the resolved `[training]` section."""
    try:
        if (seed := config.interpolate().get("training", {}).get("seed")) is not None:
            fix_random_seed(seed)
        nlp = load_model_from_config(config, auto_fill=True)
        schema: Any = ConfigSchemaTraining
        return nlp, registry.resolve(nlp.config.interpolate()["training"], schema=schema)
    except ConfigValidationError as error:
        raise CtxembError(f"The config is not valid. {str(error).strip()}") from error


def _initialize(nlp: Language, config: Config, settings: dict[str, Any], corpus: Corpus) -> None:
    """As in `spacy train`, frozen components and those with a `source` keep their weights."""
    limit = _STREAM_SAMPLE if settings["max_epochs"] == -1 else None
    kept = {*settings["frozen_components"], *get_sourced_components(config.interpolate())}
    section = nlp.config["initialize"]
    # The data does not come by the config's paths here. The saved config keeps their check.
    if (after_init := section["after_init"]) and after_init.get("@callbacks") == _DATA_CHECK:
        section["after_init"] = None
    with nlp.select_pipes(disable=[name for name in nlp.pipe_names if name in kept]):
        nlp.initialize(lambda: islice(corpus(nlp), limit), sgd=settings["optimizer"])
    section["after_init"] = after_init


class _BestWeights:
    """Evaluates the pipeline, and keeps a copy of its trained components at their best."""

    def __init__(
        self, nlp: Language, settings: dict[str, Any], dev: Source | None, on_best: OnBest | None
    ) -> None:
        self.fitted, self._settings, self._on_best = Fitted(nlp), settings, on_best
        self._weights: dict[str, bytes] = {}
        self.dev = None if dev is None else _corpus(nlp, dev, settings["dev_corpus"])
        self._score = None
        if self.dev:
            self._score = loop.create_evaluation_callback(nlp, self.dev, settings["score_weights"])

    def evaluate(self, step: int, *, is_last: bool = False) -> tuple[float, dict[str, Any]]:
        """Of two equal scores the later wins, as it does in spaCy."""
        score, scores = self._score() if self._score else (0.0, {})
        if (self._score or is_last) and score >= (self.fitted.score or 0.0):
            self._weights = {name: pipe.to_bytes(exclude=["vocab"]) for name, pipe in self._pipes()}
            self.fitted.step, self.fitted.scores = step, scores
            self.fitted.score = score if self._score else None
            if self._on_best:
                self._on_best(step, self._weights)
        return score, scores

    def restore(self) -> None:
        if not self._weights:
            raise KeyboardInterrupt  # The run was stopped before it had anything to keep.
        for name, pipe in self._pipes():
            pipe.from_bytes(self._weights[name], exclude=["vocab"])
        if scores := self.fitted.scores:
            loop.update_meta(
                self._settings, self.fitted.nlp, {"other_scores": scores, "losses": {}}
            )

    def _pipes(self) -> Iterator[tuple[str, Any]]:
        for name, pipe in self.fitted.nlp.pipeline:
            is_frozen = name in self._settings["frozen_components"]
            if getattr(pipe, "is_trainable", False) and not is_frozen:
                yield name, pipe


def _run(
    nlp: Language, settings: dict[str, Any], corpus: Corpus, best: _BestWeights, title: str | None
) -> int | None:
    """Train, and return the last step if its weights have not had their evaluation."""
    optimizer: Optimizer = settings["optimizer"]
    batches = loop.create_train_batches(nlp, corpus, settings["batcher"], settings["max_epochs"])
    done, is_evaluated = 0, False
    if settings["seed"] is not None:
        fix_random_seed(settings["seed"])  # As `spacy train` does, so that both give one result.
    steps = loop.train_while_improving(
        nlp,
        optimizer,
        batches,
        lambda: best.evaluate(done),
        exclude=settings["frozen_components"],
        **{name: settings[name] for name in _LOOP_SETTINGS},
    )
    total = settings["max_steps"] or None
    with progress_bar(title, total=total, unit=" steps", delay=0) as bar:
        try:
            for _, info, is_best in steps:
                done, is_evaluated = done + 1, is_best is not None and bool(info["other_scores"])
                if is_evaluated:
                    note = f"dev {info['score']:.1%}, best {best.fitted.score:.1%}"
                    bar.set_postfix_str(note, refresh=False)
                if done > 1:  # spaCy counts from 0, and so takes one step more.
                    bar.update()
        except KeyboardInterrupt:
            best.fitted.interrupted = True
    return done - 1 if done and not is_evaluated else None
