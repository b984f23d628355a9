"""The settings and options that every kind of pretraining run has, and the checks on them."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..errors import CtxembError, check_choice

# Two CPU cores train on about this many in an hour and a half, at the default size.
_CHARACTERS_WANTED = 40_000_000
_MOST_EPOCHS = 10
_CHOICES = {"direction": ("both", "forward", "backward"), "cell": ("lstm", "gru")}
_SHARES = ("dropout", "weight_decay")
_MAY_BE_ZERO = ("highway_layers",)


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


@dataclass(frozen=True)
class RunOptions:
    """How one call starts, stops and saves a run. `pretrain_flair` describes each field."""

    valid: str | Path | None
    init_from: str | Path | None
    resume: bool
    force: bool
    max_steps: int | None
    max_hours: float | None
    save_minutes: float
    encoding: str
    gpu_id: int
    mixed_precision: bool

    def __post_init__(self) -> None:
        for option, limit in (("--max-steps", self.max_steps), ("--max-hours", self.max_hours)):
            if limit is not None and not limit > 0:
                raise CtxembError(f"{option} must be above 0, not {limit}.")


@dataclass(frozen=True)
class Situation:
    """What the default settings depend on.

    characters: the size of the text.
    adapting: whether the run starts from a trained model.
    has_budget: whether it has a time limit.
    """

    characters: int
    gpus: int
    adapting: bool
    has_budget: bool

    @property
    def on_gpu(self) -> bool:
        """Whether the run has at least one GPU."""
        return self.gpus > 0

    @property
    def is_small(self) -> bool:
        """Whether there is so little text that a small model suits it best."""
        return self.characters < 2_000_000

    def defaults(self, chosen: dict[str, Any], learning_rate: float) -> dict[str, Any]:
        """The defaults that all kinds share. `learning_rate` is the one for a random model."""
        if self.adapting:
            # A trained model learns a small text by heart within a few passes.
            epochs = 3 if self.is_small else 1
        elif self.has_budget or self.on_gpu:
            epochs = _MOST_EPOCHS
        else:
            epochs = min(_MOST_EPOCHS, max(1, round(_CHARACTERS_WANTED / self.characters)))
        return {
            "learning_rate": learning_rate / 4 if self.adapting else learning_rate,
            "epochs": epochs,
            "dropout": 0.1 if chosen.get("epochs", epochs) > 2 else 0.0,
            "clip": 1.0,
        }


def option_name(setting: str) -> str:
    """The command-line option for a setting."""
    return "--" + setting.replace("_", "-")


def check_choices(chosen: dict[str, Any], settings_type: type[Settings]) -> None:
    """Refuse a setting that the kind does not have, or a value outside a setting's range."""
    known = {field.name for field in fields(settings_type)}
    for name, value in chosen.items():
        option = option_name(name)
        if name not in known:
            raise CtxembError(f"There is no setting {name!r}. Known: {', '.join(sorted(known))}.")
        if name in _CHOICES:
            check_choice(option, value, _CHOICES[name])
        elif name in _SHARES:
            if not 0 <= value < 1:
                raise CtxembError(f"{option} must be at least 0 and below 1, not {value}.")
        elif name in _MAY_BE_ZERO:
            if value < 0:
                raise CtxembError(f"{option} must be at least 0, not {value}.")
        elif (
            name not in ("lang", "seed")
            and not isinstance(value, bool)
            and not 0 < value < math.inf
        ):
            raise CtxembError(f"{option} must be above 0, not {value}.")
