"""The base of the components that learn labels: their labels, updates, batching and loading."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc
from spacy.training import Example, validate_examples
from spacy.vocab import Vocab
from thinc.api import Model, Optimizer, set_dropout_rate
from thinc.types import Floats2d

from ..errors import CtxembError
from ..io.extras import Tensor
from ..layers.bridge import Embedder, join, select_rows
from ..layers.options import ContextOptions, Options, find_options, options_of
from ..layers.shim import shim_of
from ..text.sentences import DocBatch, Sequences, word_rows
from .batching import predict_in_pieces, process_in_batches
from .model_files import load_model_file, save_model_file


def require_model(name: str, model: Embedder, kind: type[Options], architecture: str) -> Options:
    """The options of a component's model, or an error that names the architecture it needs."""
    if (options := find_options(model, kind)) is None:
        raise CtxembError(f"The model of {name} must be {architecture}.")
    return options


class LabellingPipe(TrainablePipe):  # type: ignore[misc]
    """A subclass gives `initialize`, `get_loss`, `predict` and `set_annotations`, as in spaCy.

    Only the labels are saved in `cfg`. The settings come from the config at each load.
    """

    def __init__(
        self, vocab: Vocab, model: Embedder, name: str, scorer: Callable[..., dict[str, Any]] | None
    ) -> None:
        self.vocab, self.name, self.scorer = vocab, name, scorer
        self.model: Model[list[Doc], Any] = model
        self.cfg: dict[str, Any] = {"labels": []}

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, in the order in which they were added."""
        return tuple(self.cfg["labels"])

    @property
    def label_data(self) -> tuple[str, ...]:
        """What `spacy init labels` writes."""
        return self.labels

    def add_label(self, label: str) -> int:
        """Add a label before initialisation, and return 1; or return 0 if it is there already."""
        if label in self.labels:
            return 0
        if shim_of(self.model).is_built:
            raise self._cannot_learn(label)
        return self._add_label(label)

    def _cannot_learn(self, label: str) -> CtxembError:
        return CtxembError(
            f"{self.name} has its labels already ({', '.join(self.labels)}), and cannot learn "
            f"{label!r}. Train a new one on data that has them all."
        )

    def _add_label(self, label: str) -> int:
        if not isinstance(label, str) or not label:
            raise CtxembError(f"A label must be a string that is not empty, not {label!r}.")
        self.cfg["labels"].append(label)
        self.vocab.strings.add(label)
        return 1

    def _cut(self, docs: Sequence[Doc]) -> Sequences:
        return options_of(self.model, ContextOptions).context.cut(docs)

    def _predict_scores(self, docs: list[Doc]) -> list[Floats2d]:
        return predict_in_pieces(self.model, docs)

    def _word_features(self, docs: Sequence[Doc], scores: Sequence[Floats2d]) -> Tensor:
        """The model's output as one tensor, (words, width), without the rows of white space."""
        return select_rows(join(self.model, scores), word_rows(docs))

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | Literal[False] | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """Learn from a batch, and add its loss to `losses`. With `sgd`, the weights change too."""
        losses = {} if losses is None else losses
        losses.setdefault(self.name, 0.0)
        if examples := list(examples):
            validate_examples(examples, f"{self.name}.update")
            set_dropout_rate(self.model, drop)
            losses[self.name] += self._backpropagate(examples, self._training_input(examples))
            if sgd:
                self.finish_update(sgd)
        return losses

    def _backpropagate(self, examples: list[Example], docs: DocBatch) -> float:
        """Add a batch's gradients to the model's, and return its loss. docs: what it reads."""
        scores, backprop = self.model.begin_update(docs)
        loss, d_scores = self.get_loss(examples, scores)
        backprop(d_scores)
        return float(loss)

    def _training_input(self, examples: list[Example]) -> DocBatch:
        """The Docs that the model reads in an update."""
        return DocBatch(example.predicted for example in examples)

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Annotate a stream of Docs, in batches that are also bounded by their amount of text."""
        return process_in_batches(
            self, stream, batch_size, lambda docs: self.set_annotations(docs, self.predict(docs))
        )

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Save the component, also over the folder that it was loaded from."""
        super().to_disk(path, exclude=[*exclude, "model"])
        if "model" not in exclude:
            save_model_file(self.model, Path(path) / "model")

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Load the component, with a clear error for a damaged file."""
        super().from_disk(path, exclude=[*exclude, "model"])
        if "model" not in exclude:
            load_model_file(self.model, Path(path) / "model")
        return self
