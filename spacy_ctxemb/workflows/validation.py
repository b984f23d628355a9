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
    pooled: list[Record] = []
    calibrations: list[Calibration] = []
    finished: tuple[Fitted, LabelledData, LabelledData | None] | None = None
    runs = [(f"Fold {number} of {len(folds)}", *fold) for number, fold in enumerate(folds, 1)]
    try:
        for title, own, held in [*runs, ("Training", train, dev)]:
            if held and plan.update:
                held, report.filled_labels = plan.update.fill_dev(held)
            # A fold's held-out data must not choose its model, or the score would flatter it.
            fitted = plan.run(own, held if own is train else None, title)
            if not (fitted.interrupted and finished):
                finished = fitted, own, held
            if fitted.interrupted:
                raise KeyboardInterrupt
            if held and own is not train:
                _borrow_calibration(fitted.nlp, plan.component, calibrations)
                pooled += _predict(fitted.nlp, plan.component, held)
                pipe = fitted.nlp.get_pipe(plan.component)
                if isinstance(pipe, TextClassifier) and plan.can_tune(held):
                    pipe.calibrate(read_examples(fitted.nlp, held.docs), fitted.nlp)
                    calibrations.append(pipe.calibration)
                report.folds += 1
    except KeyboardInterrupt:
        if not finished:
            raise
        report.interrupted = True
    assert finished
    fitted, own, held = finished
    report.words, report.step = own.words, fitted.step
    report.added_labels = plan.update.added if plan.update else []
    _borrow_calibration(fitted.nlp, plan.component, calibrations)
    _score(fitted.nlp, plan.component, held, pooled, report)
    plan.frozen_vectors.collect_from(fitted.nlp)
    return fitted.nlp


def _borrow_calibration(nlp: Language, component: str, earlier: list[Calibration]) -> None:
    """Calibrate a classifier that had no dev data, as the models of the earlier folds were."""
    pipe = nlp.get_pipe(component)
    if earlier and isinstance(pipe, TextClassifier) and not pipe.calibration.is_fitted:
        pipe.calibration = Calibration.mean(earlier)


def _predict(nlp: Language, component: str, data: LabelledData) -> list[Record]:
    with lowest_threshold(nlp, component):
        return predict_records(nlp, read_examples(nlp, data.docs), data.task)


def _score(
    nlp: Language,
    component: str,
    dev: LabelledData | None,
    pooled: list[Record],
    report: TrainingReport,
) -> None:
    """Tune the threshold on all held-out predictions, and score the pipeline as it then runs."""
    if (threshold := get_threshold(nlp, component)) is not None:
        # The old model's own answers would only confirm the threshold that made them.
        if not report.filled_labels:
            records = pooled + (_predict(nlp, component, dev) if dev else [])
            set_threshold(nlp, component, threshold := best_threshold(records, threshold))
        pooled, report.threshold = at_threshold(pooled, threshold), threshold
    if pooled:
        report.cross_validation = score_records(pooled, report.task)
    nlp.meta["performance"] = {}
    if dev:
        examples = read_examples(nlp, dev.docs)
        report.dev = score_records(predict_records(nlp, examples, dev.task), dev.task)
        weights, scores = nlp.config["training"]["score_weights"], nlp.evaluate(examples)
        shown = [name for name, weight in weights.items() if weight is not None]
        nlp.meta["performance"] = {name: scores[name] for name in shown if name in scores}
