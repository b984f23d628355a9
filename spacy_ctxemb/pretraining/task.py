"""What each kind of language model provides for its pretraining, and what all kinds share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from ..io.checkpoint import Checkpoint
from .corpus import ShuffledCorpus
from .distributed import Worker
from .optimizer import RotatedAdam

# Held-out scores, by direction and then by measure.
Scores = dict[str, dict[str, float]]
Dropout = Callable[[Tensor], Tensor]
# The checkpoint to adapt, if there is one.
Source = str | Path | None

# Two CPU cores train on about this many in an hour and a half, at the default size.
_CHARACTERS_WANTED = 40_000_000
_MOST_EPOCHS = 10


@dataclass(frozen=True)
class Settings:
    """What decides the weights. A run keeps its settings, so that resuming needs no options.

    tokenize: whether to split the text into tokens, or else to take it as it is.
    learning_rate: the peak of the schedule.
    clip: the largest norm of a gradient.
    """

    lang: str
    tokenize: bool
    learning_rate: float
    epochs: float
    dropout: float
    clip: float
    seed: int


KindSettings = TypeVar("KindSettings", bound=Settings)


@dataclass(frozen=True)
class Situation:
    """What the default settings depend on.

    chosen: the settings that the user gave, or that the model to be adapted fixes.
    characters: the size of the text.
    has_budget: whether the run has a time limit.
    """

    chosen: dict[str, Any]
    characters: int
    gpus: int
    adapting: bool
    has_budget: bool

    @property
    def is_small(self) -> bool:
        """Whether there is so little text that a small model suits it best."""
        return self.characters < 2_000_000

    def defaults(self, learning_rate: float) -> dict[str, Any]:
        """The defaults that all kinds share. `learning_rate` is the one for a random model."""
        if self.adapting:
            # A trained model learns a small text by heart within a few passes.
            epochs = 3 if self.is_small else 1
        elif self.has_budget or self.gpus:
            epochs = _MOST_EPOCHS
        else:
            epochs = min(_MOST_EPOCHS, max(1, round(_CHARACTERS_WANTED / self.characters)))
        return {
            "learning_rate": learning_rate / 4 if self.adapting else learning_rate,
            "epochs": epochs,
            "dropout": 0.1 if self.chosen.get("epochs", epochs) > 2 else 0.0,
            "clip": 1.0,
        }


class Batches(Protocol):
    """A model's reading of the corpus, whose place can be saved."""

    def get_place(self) -> dict[str, Any]:
        """Values that JSON can hold. They have no text, since they stay in a finished run."""

    def set_place(self, place: Mapping[str, Any]) -> None:
        """Go on from a place that `get_place` returned."""


class Task(ABC, Generic[KindSettings]):
    """One kind of model. Its static methods set up a run, and an instance trains it."""

    kind: str
    settings_type: type[KindSettings]
    batches: Batches

    @staticmethod
    @abstractmethod
    def fixed_by(source: str | Path) -> dict[str, Any]:
        """The settings that cannot be chosen when this checkpoint is adapted."""

    @staticmethod
    @abstractmethod
    def defaults(situation: Situation) -> dict[str, Any]:
        """The defaults that depend on the text and the device."""

    @staticmethod
    @abstractmethod
    def begin(settings: KindSettings, corpus: ShuffledCorpus, source: Source) -> Checkpoint:
        """The model before the first step: a random one, or one made from `source`."""

    @staticmethod
    @abstractmethod
    def plan(settings: KindSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        """The number of steps, and a few words on the model and its batches."""

    def __init__(
        self, settings: KindSettings, corpus: ShuffledCorpus, folder: Path, worker: Worker
    ) -> None:
        self.settings, self.folder, self.worker = settings, folder, worker
        self._optimizers: dict[str, RotatedAdam] = {}
        self.load(corpus)

    @abstractmethod
    def load(self, corpus: ShuffledCorpus) -> None:
        """Read the checkpoint in `folder`, call `add_part` for its modules, and set `batches`."""

    @abstractmethod
    def step(self, number: int, rate: float) -> float:
        """Make update `number`, counted from 1, and return its loss in bits."""

    @abstractmethod
    def evaluate(self) -> Scores:
        """Score the held-out text."""

    @abstractmethod
    def checkpoint(self) -> Checkpoint:
        """The model as it is now."""

    def add_part(self, prefix: str, module: nn.Module, weight_decay: float = 0.05) -> None:
        """Move a module to the device, and give it an optimiser. Its tensors get the prefix."""
        module.to(self.worker.device)
        self._optimizers[prefix] = RotatedAdam(module, weight_decay, self.worker)

    def tensors(self) -> dict[str, Tensor]:
        """All that the next step depends on, but the place in the text. They are no copies."""
        tensors: dict[str, Tensor] = {}
        for prefix, optimizer in self._optimizers.items():
            tensors |= optimizer.module.state_dict(prefix=prefix)
            tensors |= {f"optimizer.{prefix}{key}": each for key, each in optimizer.state.items()}
        return tensors

    def dropout(self, *seed: int) -> Dropout:
        """Returns a dropout function with its own random numbers.

        Each step has its own seed, so neither resuming nor another thread changes the masks.
        """
        generator = torch.Generator(self.worker.device).manual_seed(hash(seed))
        kept = 1 - self.settings.dropout

        def drop(vectors: Tensor) -> Tensor:
            mask = torch.empty_like(vectors).bernoulli_(kept, generator=generator)
            return vectors * mask.div_(kept)

        return drop if self.settings.dropout else nn.Identity()

    def update(self, loss: Tensor, number: int, rates: Mapping[str, float]) -> float:
        """Clip the gradients of the parts with these prefixes, and apply them, each at its rate.

        Returns the mean loss of all processes, in bits. If the loss or a gradient is not finite,
        this returns NaN and changes nothing.
        """
        parameters = [p for prefix in rates for p in self._optimizers[prefix].module.parameters()]
        norm = nn.utils.clip_grad_norm_(parameters, self.settings.clip)
        if not math.isfinite((mean := self.worker.mean(loss)) + norm.item()):
            return math.nan
        for prefix, rate in rates.items():
            self._optimizers[prefix].step(number, rate)
        return mean / math.log(2)
