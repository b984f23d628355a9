"""Finding out how good a model is, on dev data or by cross-validation.

No text is scored by a model that it helped to choose. Every run takes its full number of steps,
and a text's threshold and calibration are fitted on the other held-out texts. The saved model
then gets those that fit all of them.
"""

from contextlib import nullcontext
from dataclasses import replace
from operator import attrgetter

from spacy.language import Language

from ...analysis.errors import Record, Scores, predict_records, score_records, seen_names
from ...pipeline.parts import find_part
from ...pipeline.textcat import TextClassifier
from ...tasks.task import Task
from ...training.calibration import Calibration
from .data import LabelledData
from .fitting import read_examples
from .list_weight import ListEvidence
from .report import TrainingReport, count_repeats
from .thresholds import (
    at_cross_fitted_thresholds,
    at_threshold,
    best_threshold,
    get_threshold,
    lowest_threshold,
    set_threshold,
)
from .trainer import Trainer


class HeldOutEvidence:
    """What the runs so far have shown on their held-out data: predictions and calibrations."""

    def __init__(self, trainer: Trainer, report: TrainingReport) -> None:
        self._task, self._name = trainer.plan.task, trainer.plan.component
        self._update, self._progress, self.report = trainer.update, not trainer.quiet, report
        self._of_folds: list[Record] = []
        self._of_dev: list[Record] = []
        self._calibrations: list[Calibration] = []
        self._list: ListEvidence | None = None

    def add(self, nlp: Language, own: LabelledData, held: LabelledData, *, is_fold: bool) -> None:
        """Predict the held-out data with the model that was trained on `own`."""
        update, report = self._update, self.report
        if update:
            held, report.filled_labels = update.fill_dev(held)
        if not report.filled_labels:
            self._list = self._list or ListEvidence.of(nlp, self._name)
        if self._list:
            self._list.silence(nlp)
        pipe = find_part(nlp, self._name, TextClassifier)
        if pipe and (update is None or update.can_tune(held)):
            records = self._cross_calibrated(nlp, pipe, held)
            pipe.calibrate(read_examples(nlp, held.docs), nlp)
            self._calibrations.append(pipe.calibration)
        else:
            records = self._predict(nlp, held)
        seen = seen_names(own.docs, own.task.name)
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
        with lowest_threshold(nlp, self._name) if data.task.has_confidences else nullcontext():
            examples = read_examples(nlp, data.docs)
            return predict_records(nlp, examples, data.task.name, progress=self._progress)

    def _cross_calibrated(
        self, nlp: Language, pipe: TextClassifier, held: LabelledData
    ) -> list[Record]:
        """The predictions for each half of the data, under a calibration on the other half."""
        if len(held.docs) < 2:
            return self._predict(nlp, held)
        labels = list(map(held.task.labels_of, held.docs))
        order = sorted(range(len(labels)), key=labels.__getitem__)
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
        name, report = self._name, self.report
        pipe = find_part(nlp, name, TextClassifier)
        if pipe and self._calibrations:
            pipe.calibration = Calibration.mean(self._calibrations)
        records = [*self._of_folds, *self._of_dev]
        if self._list is None and not (records or self._update):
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
        nlp.meta["performance"] = _performance(self._task, scores, weights) if scores else {}


def _performance(task: Task, scores: Scores, weights: dict[str, float | None]) -> dict[str, float]:
    """The report's main scores under spaCy's names for them, which `spacy package` shows."""
    if task.meta_scores:
        return {name: attrgetter(field)(scores) for name, field in task.meta_scores}
    main = max(weights, key=lambda name: weights[name] or 0.0)
    stem = main.removesuffix("_f")
    known = {main: scores.f1, f"{stem}_p": scores.precision, f"{stem}_r": scores.recall}
    return {name: value for name, value in known.items() if weights.get(name) is not None}
