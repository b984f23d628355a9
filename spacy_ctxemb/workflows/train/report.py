"""What `train` tells about the model that it made: its scores, and what they were measured on."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field
from itertools import pairwise
from typing import Any

import srsly
from spacy.tokens import Doc

from ...analysis.errors import Scores, render_scores
from ...io.terminal import printable
from ...tasks.answers import text_key
from ...text.sentences import split_sentences

# Below this many gold answers, the 95% interval of a score is usually over 15 points wide.
_FEW_ANSWERS = 100


@dataclass(frozen=True)
class Repeats:
    """How many of the scored texts, and of their sentences, the training data has too."""

    texts: int = 0
    repeated_texts: int = 0
    sentences: int = 0
    repeated_sentences: int = 0

    def __add__(self, other: "Repeats") -> "Repeats":
        return Repeats(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        told = f"{self.repeated_texts:,} of its {self.texts:,} texts"
        if self.sentences > self.texts:
            told += f", and {self.repeated_sentences:,} of their {self.sentences:,} sentences,"
        return f"{told} repeat training text."


def count_repeats(held: Sequence[Doc], trained_on: Sequence[Doc]) -> Repeats:
    """Sentences are counted too, since documents such as contracts share most of their clauses."""
    known_texts = {text_key(doc.text) for doc in trained_on}
    known_sentences = set(_sentence_keys(trained_on))
    sentences = _sentence_keys(held)
    return Repeats(
        len(held),
        sum(text_key(doc.text) in known_texts for doc in held),
        len(sentences),
        sum(sentence in known_sentences for sentence in sentences),
    )


def _sentence_keys(docs: Sequence[Doc]) -> list[str]:
    return [
        text_key(doc[start:end].text)
        for doc in docs
        for start, end in pairwise([*split_sentences(doc), len(doc)])
    ]


@dataclass
class TrainingReport:
    """The account of one call of `train`. It holds numbers and labels, and no word of the data.

    component: the name of the trained one. words: the size of the data that it was trained on.
    step: the number of updates behind the weights that were kept.
    dev: the scores on the dev data, which `is_held_out` if it was taken from the training data.
    cross_validation: the scores of the predictions of all `folds` together.
    dev_repeats, fold_repeats: how much of the scored text was also in training.
    word_list: the scores of its matches alone, on the dev data or else on that of the folds.
    list_weight: the word list's share of a span's confidence.
    threshold: how likely a span must be to be kept.
    filled_labels: those that an updated model supplied itself, since the new data leaves them out.
    """

    task: str
    component: str
    words: int = 0
    step: int = 0
    interrupted: bool = False
    dev: Scores | None = None
    is_held_out: bool = False
    dev_repeats: Repeats = field(default_factory=Repeats)
    folds: int = 0
    cross_validation: Scores | None = None
    fold_repeats: Repeats = field(default_factory=Repeats)
    word_list: Scores | None = None
    list_weight: float = 0.0
    threshold: float | None = None
    added_labels: list[str] = field(default_factory=list)
    filled_labels: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """The report as it is saved, in `report.json` and in the pipeline's meta."""
        return dict(srsly.json_loads(srsly.json_dumps(asdict(self))))

    def __str__(self) -> str:
        parts = []
        if self.cross_validation:
            heading = f"Cross-validation in {self.folds} folds. {self.fold_repeats}"
            parts.append(f"{heading}\n{render_scores(self.cross_validation)}")
        if self.dev:
            heading = "On the held-out data." if self.is_held_out else "On the dev data."
            parts.append(f"{heading} {self.dev_repeats}\n{render_scores(self.dev)}")
        return "\n\n".join([*parts, printable("\n".join(self._notes()), keep="\n")])

    def _notes(self) -> list[str]:
        kept = f"{self.component} was trained on {self.words:,} words for {self.step:,} steps."
        if not self.words:
            kept = f"{self.component} was trained without labelled texts."
        notes = [
            f"Stopped early. The best model so far is kept: {kept}" if self.interrupted else kept
        ]
        if listed := self.word_list:
            notes.append(
                f"The word list alone has F1 {100 * listed.f1:.2f} (precision "
                f"{100 * listed.precision:.2f}, recall {100 * listed.recall:.2f}) there."
            )
        if self.threshold is not None:
            notes.append(f"It keeps the spans that are likelier than {self.threshold:g}.")
        if self.threshold is not None and self.threshold >= 1 - self.list_weight > 0:
            notes.append(
                "For the list's labels it gives only names that the list has, since the model's "
                "others did not clearly raise the score. More labelled data may change that."
            )
        if self.added_labels:
            notes.append(f"It has learned {', '.join(self.added_labels)}.")
        if self.filled_labels:
            notes.append(
                f"The data marks few or none of the {', '.join(self.filled_labels)} that the "
                "earlier model finds in it, so that model labelled them. Their scores are "
                "agreement with it."
            )
        if not self.interrupted:
            notes += self._notes_on_the_score()
        return notes

    def _notes_on_the_score(self) -> list[str]:
        if self.dev and self.is_held_out:
            notes = [
                "The scores are those of a model that was trained without the held-out data. The "
                "saved one has learned from that too."
            ]
            if self.dev.answers < _FEW_ANSWERS:
                notes.append("--folds 5 scores all of the data, and so gives a surer score.")
            return notes
        if self.dev or self.cross_validation:
            return []
        if self.words:
            return ["There was too little data to hold any out, so the model has no score."]
        return [
            "There was nothing to score it on, so how good it is is unknown. Label some texts, "
            "which `ctxemb suggest` can choose, and give them as DATA or --dev."
        ]
