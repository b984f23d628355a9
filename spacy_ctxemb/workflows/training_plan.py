"""From the choices that a user gives `train` to a config, and to runs of that config."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from spacy.language import Language
from spacy.tokens import Doc
from thinc.api import Config

from ..errors import CtxembError
from ..pipeline.class_evidence import ClassEvidence
from ..pipeline.parts import find_part
from ..pipeline.textcat import TextClassifier
from ..pipeline.word_lists import compile_patterns, give_word_list, has_gazetteer, set_list_vote
from ..tasks import get_task
from ..templates import make_config
from ..templates.presets import get_preset
from .cross_prediction import fold_config, with_plain_probabilities
from .fitting import Fitted, Source, fit, set_max_steps
from .frozen_vectors import FrozenVectors
from .model_choice import ModelChoice
from .training_data import LabelledData
from .updating import Update
from .weak_labels import LIGHT_THRESHOLD, label_by_model, label_by_word_list


class TrainingPlan:
    """A config that suits the data, and all that its runs share.

    component: the name of the one that is trained. update: set if it is trained further.
    word_list: the patterns, read and tokenised once for all runs.
    classes: the descriptions of `--labels` by their names. raw_docs: the text of `--texts`.
    """

    def __init__(
        self,
        choice: ModelChoice,
        start: Language,
        data: LabelledData,
        gpu_id: int = -1,
        quiet: bool = False,
        classes: Mapping[str, str] | None = None,
        raw_docs: Sequence[Doc] = (),
    ) -> None:
        """start: as `ModelChoice.load_start` gives it."""
        self.classes, self.raw_docs = dict(classes or {}), raw_docs
        self._choice, self._start = choice, start
        self._gpu_id, self.quiet = gpu_id, quiet
        self.config = self._config_for(data)
        frozen = self.config["training"]["frozen_components"]
        self.component: str = next(n for n in self.config["nlp"]["pipeline"] if n not in frozen)
        if choice.from_pipeline and (raw_docs or (data.task == "textcat" and classes)):
            raise CtxembError("--from learns from DATA alone, so leave out --labels and --texts.")
        self.update = Update(start, self.component, data) if choice.from_pipeline else None
        self.frozen_vectors = FrozenVectors()
        self.word_list = None
        if choice.patterns is not None:
            if self.update and not has_gazetteer(start, self.component):
                raise CtxembError(
                    f"{choice.from_pipeline} was trained without a word list, and cannot take one "
                    "now. Leave out --patterns, or train a new model."
                )
            name = self.component if self.update else None
            self.word_list = compile_patterns(start, choice.patterns, choice.encoding, name)

    def _config_for(self, data: LabelledData) -> Config:
        choice, start = self._choice, self._start
        if choice.preset == "accurate" and data.task == "textcat" and not data.docs:
            # Without examples, the larger sentence encoder is no better at matching class names.
            choice = replace(choice, preset="balanced")
        is_new = not choice.from_pipeline
        has_vectors = bool(choice.vectors or start.vocab.vectors.size)
        embeddings = get_preset(choice.preset).embeddings_for(
            start.lang or "xx", get_task(data.task), has_vectors=has_vectors
        )
        text = make_config(
            data.task,
            lang=choice.lang,
            base=choice.existing,
            preset=choice.preset if is_new else None,
            embeddings=embeddings if is_new else None,
            continue_training=not is_new,
            multilabel=data.is_multilabel,
            gazetteer=is_new and choice.patterns is not None,
            words=data.words or None,
            transformer=choice.transformer,
            gpu=self._gpu_id >= 0,
        )
        config = Config().from_str(text, interpolate=False)
        config["system"]["seed"] = choice.seed
        if choice.vectors:
            config["paths"]["vectors"] = choice.vectors
        set_max_steps(config, choice.max_steps)
        return config

    def run(self, train: LabelledData, title: str) -> Fitted:
        """Train one model, for the config's full number of steps."""
        if not self.raw_docs or get_task(train.task).annotation not in ("spans", "intents"):
            return self._run(train, title)
        if not train.docs:
            return self._run_on_word_list(train, title)
        first = self._run(train, f"{title}, without the raw text")
        if first.interrupted:
            return first
        added = label_by_model(first.nlp, self.component, train.docs, self.raw_docs)
        del first
        both = _with_docs(train, [*train.docs, *added])
        return self._fit_anew(self._config_for(both), both, title)

    def _run_on_word_list(self, empty: LabelledData, title: str) -> Fitted:
        """Train a tagger on what the word list, and a light model of it, find in the raw text."""
        assert self.word_list is not None
        labels, vectors = {"labels": self.word_list.labels}, FrozenVectors()

        def train_light(docs: list[Doc]) -> Language:
            config = with_plain_probabilities(fold_config(_with_docs(empty, docs), self._choice))
            (name,) = config["nlp"]["pipeline"]
            config["components"][name]["threshold"] = LIGHT_THRESHOLD
            shown = None if self.quiet else "Looking for names that the list lacks"
            fitted = fit(config, docs, gpu_id=self._gpu_id, title=shown, frozen_vectors=vectors)
            if fitted.interrupted:
                raise KeyboardInterrupt
            return fitted.nlp

        found = label_by_word_list(self.word_list, self.raw_docs, train_light)
        data = _with_docs(empty, found.docs)
        config = self._config_for(data)
        config["initialize"]["components"][self.component] = labels
        config["components"][self.component]["threshold"] = found.threshold
        # That threshold is one for the model's own probabilities.
        config["components"][self.component]["model"].pop("temperature", None)
        fitted = self._fit_anew(config, data, title, hide_word_list=True)
        set_list_vote(fitted.nlp.get_pipe(self.component), found.weight, found.as_written)
        return fitted

    def _fit_anew(
        self, config: Config, data: LabelledData, title: str, *, hide_word_list: bool = False
    ) -> Fitted:
        """A config for another size of data may have other layers, so it shares no vectors."""
        return fit(
            config,
            data.docs,
            gpu_id=self._gpu_id,
            title=None if self.quiet else title,
            before_init=self._give_evidence,
            prepare=functools.partial(self._prepare, hide_word_list=hide_word_list),
            frozen_vectors=FrozenVectors(),
        )

    def _run(self, train: LabelledData, title: str) -> Fitted:
        source: Source = train.docs
        if update := self.update:
            source = functools.cache(lambda nlp: update.examples(nlp, train.docs))
        fitted = fit(
            self.config,
            source,
            gpu_id=self._gpu_id,
            title=None if self.quiet else title,
            before_init=self._give_evidence,
            prepare=self._prepare,
            frozen_vectors=self.frozen_vectors,
        )
        if update:
            update.finish(fitted.nlp)
        elif "alternative" in self.config["components"][self.component]:
            # Later runs take the model that this one chose, since they get its calibration.
            self.config["components"][self.component] = fitted.nlp.get_pipe_config(self.component)
        return fitted

    def can_tune(self, dev: LabelledData) -> bool:
        """Whether this dev data may calibrate the model."""
        return self.update is None or self.update.can_tune(dev)

    def _give_evidence(self, nlp: Language) -> None:
        if pipe := find_part(nlp, self.component, TextClassifier):
            pipe.evidence = ClassEvidence(self.classes, self.raw_docs, progress=not self.quiet)

    def _prepare(self, nlp: Language, hide_word_list: bool = False) -> None:
        if self.word_list is not None:
            give_word_list(
                nlp, self.component, self.word_list, add_labels=True, hide=hide_word_list
            )


def _with_docs(data: LabelledData, docs: list[Doc]) -> LabelledData:
    return replace(data, docs=docs, documents=list(range(len(docs))))
