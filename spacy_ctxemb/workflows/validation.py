"""Training a model and finding out how good it is, on dev data or by cross-validation.

No text is scored by a model that it helped to choose. Every run takes its full number of steps,
and a text's threshold and calibration are fitted on the other held-out texts. The saved model
then gets those that fit all of them.
"""

from collections.abc import Sequence
from dataclasses import replace

from spacy.language import Language

from ..analysis.errors import Record, Scores, predict_records, score_records, seen_names
from ..corpora.summary import labels_of
from ..io.interrupts import uninterrupted
from ..pipeline.parts import find_part
from ..pipeline.textcat import TextClassifier
from ..training.calibration import Calibration
from .copies import count_repeats
from .fitting import Fitted, read_examples
from .list_weight import ListEvidence
from .span_threshold import (
    at_cross_fitted_thresholds,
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

    A single fold is a held-out part, and stands in for dev data. The scores go into `report`. If
    Ctrl-C leaves a later model unfinished, the last finished one takes its place.
    """
    evidence = _HeldOutEvidence(plan, report)
    titles = [f"Fold {number} of {len(folds)}" for number in range(1, len(folds) + 1)]
    if len(folds) == 1:
        titles = ["Training a model to score"]
    runs = zip([*titles, "Training on all the data"], [*folds, (train, dev)], strict=True)
    kept: Fitted | None = None
    try:
        for title, (own, held) in runs:
            fitted = plan.run(own, title)
            report.interrupted = fitted.interrupted
            if fitted.interrupted and kept and fitted.step < kept.step:
                break
            kept, report.words, report.step = fitted, own.words, fitted.step
            if held:
                evidence.add(fitted.nlp, own, held, is_fold=len(folds) > 1 and own is not train)
            if fitted.interrupted:
                break
    except KeyboardInterrupt:
        if not kept:
            raise
        report.interrupted = True  # The model is worth keeping even without its scores.
    assert kept
    with uninterrupted():
        evidence.conclude(kept.nlp)
        plan.frozen_vectors.collect_from(kept.nlp)
    return kept.nlp


class _HeldOutEvidence:
    """What the runs so far have shown on their held-out data: predictions and calibrations."""

    def __init__(self, plan: TrainingPlan, report: TrainingReport) -> None:
        self._plan, self._report = plan, report
        self._of_folds: list[Record] = []
        self._of_dev: list[Record] = []
        self._calibrations: list[Calibration] = []
        self._list: ListEvidence | None = None

    def add(self, nlp: Language, own: LabelledData, held: LabelledData, *, is_fold: bool) -> None:
        """Predict the held-out data with the model that was trained on `own`."""
        plan, report = self._plan, self._report
        if plan.update:
            held, report.filled_labels = plan.update.fill_dev(held)
        if not report.filled_labels:
            self._list = self._list or ListEvidence.of(nlp, plan.component)
        if self._list:
            self._list.silence(nlp)
        pipe = find_part(nlp, plan.component, TextClassifier)
        if pipe and plan.can_tune(held):
            records = self._cross_calibrated(nlp, pipe, held)
            pipe.calibrate(read_examples(nlp, held.docs), nlp)
            self._calibrations.append(pipe.calibration)
        else:
            records = self._predict(nlp, held)
        seen = seen_names(own.docs, own.task)
        records = [replace(record, seen=seen) for record in records]
        repeats = count_repeats(held.docs, own.docs)
        if self._list:
            self._list.add(own.docs, [e.reference for e in read_examples(nlp, held.docs)], records)
        if is_fold:
            self._of_folds += records
            report.folds += 1
            report.fold_repeats += repeats
        else:
            self._of_dev, report.dev_repeats = records, repeats

    def _predict(self, nlp: Language, data: LabelledData) -> list[Record]:
        """The predictions at the lowest threshold, from which those at any other follow."""
        with lowest_threshold(nlp, self._plan.component):
            examples = read_examples(nlp, data.docs)
            return predict_records(nlp, examples, data.task, progress=not self._plan.quiet)

    def _cross_calibrated(
        self, nlp: Language, pipe: TextClassifier, held: LabelledData
    ) -> list[Record]:
        """The predictions for each half of the data, under a calibration on the other half."""
        if len(held.docs) < 2:
            return self._predict(nlp, held)
        order = sorted(range(len(held.docs)), key=lambda i: labels_of(held.docs[i], held.task))
        halves = order[::2], order[1::2]
        untuned = pipe.calibration
        records: dict[int, Record] = {}
        for tuning, scored in (halves, halves[::-1]):
            pipe.calibrate(read_examples(nlp, held.at(tuning).docs), nlp)
            records.update(zip(scored, self._predict(nlp, held.at(scored)), strict=True))
            pipe.calibration = untuned
        return [records[number] for number in range(len(order))]

    def conclude(self, nlp: Language) -> None:
        """Tune the pipeline on all the evidence, and write the scores into the report and meta."""
        name, report = self._plan.component, self._report
        pipe = find_part(nlp, name, TextClassifier)
        if pipe and self._calibrations:
            pipe.calibration = Calibration.mean(self._calibrations)
        records = [*self._of_folds, *self._of_dev]
        if self._list is None and not (records or self._plan.update):
            self._list = ListEvidence.of(nlp, name)
        if self._list:
            alone = self._list.alone(records)
            if scored := alone[len(self._of_folds) :] or alone:
                report.word_list = score_records(scored, report.task)
            records = self._list.tune(nlp, records)
            report.threshold = get_threshold(nlp, name)
            report.list_weight = self._list.weight_in(nlp)
        elif (threshold := get_threshold(nlp, name)) is not None:
            # The old model's own answers would only confirm the threshold that made them.
            if report.filled_labels:
                report.threshold, records = threshold, at_threshold(records, threshold)
            else:
                report.threshold = best_threshold(records, threshold)
                records = at_cross_fitted_thresholds(records, threshold)
            set_threshold(nlp, name, report.threshold)
        if self._of_folds:
            report.cross_validation = score_records(records[: len(self._of_folds)], report.task)
        if self._of_dev:
            report.dev = score_records(records[len(self._of_folds) :], report.task)
        scores = report.dev or report.cross_validation
        weights = nlp.config["training"]["score_weights"]
        nlp.meta["performance"] = _performance(scores, weights) if scores else {}


def _performance(scores: Scores, weights: dict[str, float | None]) -> dict[str, float]:
    """The report's main scores under spaCy's names for them, which `spacy package` shows."""
    main = max(weights, key=lambda name: weights[name] or 0.0)
    if main == "cats_score":
        return {main: scores.macro_f1, "cats_micro_f": scores.f1}
    if scores.intents and scores.wholly_right:
        whole = scores.wholly_right.value
        return {main: whole, "cats_micro_f": scores.intents.f1, "ents_f": scores.f1}
    stem = main.removesuffix("_f")
    known = {main: scores.f1, f"{stem}_p": scores.precision, f"{stem}_r": scores.recall}
    return {name: value for name, value in known.items() if weights.get(name) is not None}
