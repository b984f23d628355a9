"""Training a model and finding out how good it is, on dev data or by cross-validation."""

from collections.abc import Sequence

from spacy.language import Language

from ..analysis.errors import Record, predict_records, score_records
from ..pipeline.textcat import TextClassifier
from ..training.calibration import Calibration
from .fitting import Fitted, read_examples
from .span_threshold import (
    at_threshold,
    best_threshold,
    get_threshold,
    lowest_threshold,
    set_threshold,
)
from .training_data import LabelledData
from .training_plan import TrainingPlan
from .training_report import TrainingReport

# The data to train on, and the data that is held out.
Fold = tuple[LabelledData, LabelledData]


def train_and_score(
    plan: TrainingPlan,
    train: LabelledData,
    dev: LabelledData | None,
    folds: Sequence[Fold],
    report: TrainingReport,
) -> Language:
    """Train a model for each fold and then one on all of `train`, which is returned.

    The scores go into `report`. If Ctrl-C leaves a later model unfinished, the last finished one
    takes its place.
    """
    evidence = _OutOfFold(plan)
    kept: tuple[Fitted, LabelledData, LabelledData | None] | None = None
    runs = [(f"Fold {number} of {len(folds)}", *fold) for number, fold in enumerate(folds, 1)]
    try:
        for title, own, held in [*runs, ("Training", train, dev)]:
            is_fold = own is not train
            if held and plan.update:
                held, report.filled_labels = plan.update.fill_dev(held)
            # A fold's held-out data must not choose its model, or the score would flatter it.
            fitted = plan.run(own, None if is_fold else held, title)
            if not (fitted.interrupted and kept):
                kept = fitted, own, held
                evidence.calibrate(fitted.nlp)
            if fitted.interrupted:
                raise KeyboardInterrupt
            if held and is_fold:
                evidence.add(fitted.nlp, held)
                report.folds += 1
    except KeyboardInterrupt:
        if not kept:
            raise
        report.interrupted = True
    assert kept
    fitted, own, held = kept
    report.words, report.step = own.words, fitted.step
    report.added_labels = plan.update.added if plan.update else []
    try:
        _score(plan, fitted.nlp, held, evidence.records, report)
    except KeyboardInterrupt:  # The model is worth keeping even without its scores.
        report.interrupted = True
    plan.frozen_vectors.collect_from(fitted.nlp)
    return fitted.nlp


class _OutOfFold:
    """What the folds so far have shown on their held-out data: predictions and calibrations."""

    def __init__(self, plan: TrainingPlan) -> None:
        self._plan = plan
        self.records: list[Record] = []
        self._calibrations: list[Calibration] = []

    def add(self, nlp: Language, held: LabelledData) -> None:
        """Predict a fold's held-out data, and only then calibrate on it."""
        self.records += _predict_generously(self._plan, nlp, held)
        pipe = nlp.get_pipe(self._plan.component)
        if isinstance(pipe, TextClassifier) and self._plan.can_tune(held):
            pipe.calibrate(read_examples(nlp, held.docs), nlp)
            self._calibrations.append(pipe.calibration)

    def calibrate(self, nlp: Language) -> None:
        """Give a classifier that had no dev data the mean calibration of the folds so far."""
        pipe = nlp.get_pipe(self._plan.component)
        if (
            isinstance(pipe, TextClassifier)
            and self._calibrations
            and not pipe.calibration.is_fitted
        ):
            pipe.calibration = Calibration.mean(self._calibrations)


def _predict_generously(plan: TrainingPlan, nlp: Language, data: LabelledData) -> list[Record]:
    """The predictions at the lowest threshold, from which those at any other follow."""
    with lowest_threshold(nlp, plan.component):
        examples = read_examples(nlp, data.docs)
        return predict_records(nlp, examples, data.task, progress=not plan.quiet)


def _score(
    plan: TrainingPlan,
    nlp: Language,
    dev: LabelledData | None,
    pooled: list[Record],
    report: TrainingReport,
) -> None:
    """Tune the threshold on all held-out predictions, and score the pipeline as it then runs."""
    if (threshold := get_threshold(nlp, plan.component)) is not None:
        # The old model's own answers would only confirm the threshold that made them.
        if not report.filled_labels:
            records = pooled + (_predict_generously(plan, nlp, dev) if dev else [])
            set_threshold(nlp, plan.component, threshold := best_threshold(records, threshold))
        pooled, report.threshold = at_threshold(pooled, threshold), threshold
    if pooled:
        report.cross_validation = score_records(pooled, report.task)
    nlp.meta["performance"] = {}
    if dev:
        examples = read_examples(nlp, dev.docs)
        records = predict_records(nlp, examples, dev.task, progress=not plan.quiet)
        report.dev = score_records(records, dev.task)
        weights, scores = nlp.config["training"]["score_weights"], nlp.evaluate(examples)
        shown = [name for name, weight in weights.items() if weight is not None]
        nlp.meta["performance"] = {name: scores[name] for name in shown if name in scores}
