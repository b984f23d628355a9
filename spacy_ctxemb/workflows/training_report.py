"""What `train` tells about the model that it made: its scores, and what they were measured on."""

from dataclasses import asdict, dataclass, field
from typing import Any

import srsly

from ..analysis.errors import Scores, render_scores
from ..io.files import printable

# Below this many gold answers, the 95% interval of a score is usually over 15 points wide.
_FEW_ANSWERS = 100
# A bootstrap over a handful of answers gives an interval that is far too narrow.
_TOO_FEW_ANSWERS = 20


@dataclass
class TrainingReport:
    """The account of one call of `train`.

    component: the name of the trained one. words: the size of the data that it was trained on.
    step: the number of updates behind the weights that were kept.
    dev: the scores on the dev data, which `is_held_out` if it was taken from the training data.
    cross_validation: the scores of the predictions of all `folds` together.
    threshold: how likely a span must be to be kept.
    filled_labels: those that an updated model supplied itself, since the new data lacks them.
    """

    task: str
    component: str
    words: int = 0
    step: int = 0
    interrupted: bool = False
    dev: Scores | None = None
    is_held_out: bool = False
    folds: int = 0
    cross_validation: Scores | None = None
    threshold: float | None = None
    added_labels: list[str] = field(default_factory=list)
    filled_labels: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """The report as it is saved, in `report.json` and in the pipeline's meta."""
        return dict(srsly.json_loads(srsly.json_dumps(asdict(self))))

    def __str__(self) -> str:
        parts = []
        if self.cross_validation:
            heading = f"Cross-validation in {self.folds} folds:"
            parts.append(f"{heading}\n{render_scores(self.cross_validation)}")
        if self.dev:
            heading = "On the held-out data:" if self.is_held_out else "On the dev data:"
            parts.append(f"{heading}\n{render_scores(self.dev)}")
        return "\n\n".join([*parts, printable("\n".join(self._notes()), keep="\n")])

    def _notes(self) -> list[str]:
        kept = f"{self.component} was trained on {self.words:,} words for {self.step:,} steps."
        notes = [
            f"Stopped early. The best model so far is kept: {kept}" if self.interrupted else kept
        ]
        if self.threshold is not None:
            notes.append(f"It keeps the spans that are likelier than {self.threshold:g}.")
        if self.added_labels:
            notes.append(f"It has learned {', '.join(self.added_labels)}.")
        if self.filled_labels:
            notes.append(
                f"The data has no {', '.join(self.filled_labels)}, so the earlier model labelled "
                "those. Their scores are agreement with it."
            )
        if self.dev:
            notes.append("That data also tuned the model, so new data may score a little lower.")
            gold = self.dev.answers
            if gold < _TOO_FEW_ANSWERS:
                notes.append(f"With only {gold} answers to find, even the interval is a guess.")
            if self.is_held_out and gold < _FEW_ANSWERS and not self.interrupted:
                notes.append("--folds 5 gives a surer score, and then trains on all of the data.")
        elif not (self.cross_validation or self.interrupted):
            notes.append("There was too little data to hold any out, so the model has no score.")
        return notes
