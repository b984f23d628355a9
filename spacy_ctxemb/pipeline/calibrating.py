"""Calibrating a pipeline's classifiers after training, in a config or from Python."""

from collections.abc import Callable, Iterable

from spacy.language import Language
from spacy.training import Example
from spacy.util import dot_to_object, resolve_dot_names

from ..io.privacy import saving_privately
from .parts import all_parts
from .textcat import TextClassifier


def calibrate_classifiers(nlp: Language, examples: Iterable[Example]) -> None:
    """Calibrate each `ctxemb_textcat` that was trained since its last calibration, on dev examples.

    The scores in `nlp.meta["performance"]` become those of the calibrated pipeline.
    """
    examples = list(examples)
    for pipe in (stale := _uncalibrated(nlp)):
        pipe.calibrate(examples, nlp)
    if stale and (performance := nlp.meta.get("performance")):
        scores = nlp.evaluate(examples)
        performance.update({k: v for k, v in scores.items() if k in performance and "cats_" in k})


def _uncalibrated(nlp: Language) -> list[TextClassifier]:
    frozen = nlp.config["training"]["frozen_components"]
    return [
        pipe
        for name, pipe in all_parts(nlp)
        if isinstance(pipe, TextClassifier)
        and name not in frozen
        and not pipe.calibration.is_fitted
    ]


def make_calibrator() -> Callable[[Language], Language]:
    """`spacy-ctxemb.calibrate.v1`, for `[training] before_to_disk`: calibrate on the dev corpus.

    If that corpus has a `path` of null, there is no dev data, and nothing is done.
    """
    return _calibrate_on_dev


def _calibrate_on_dev(nlp: Language) -> Language:
    config = nlp.config.interpolate()
    name = config["training"]["dev_corpus"]
    if _uncalibrated(nlp) and dot_to_object(config, name).get("path", "") is not None:
        (corpus,) = resolve_dot_names(config, [name])
        calibrate_classifiers(nlp, corpus(nlp))
    return saving_privately(nlp)
