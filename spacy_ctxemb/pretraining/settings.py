"""The settings of a pretraining run, and defaults that suit the text and the device."""

import math
from dataclasses import dataclass, fields
from typing import Any

from ..errors import CtxembError

# About what two CPU cores get through in an hour and a half, at the default size.
_CHARACTERS_WANTED = 40_000_000
_MOST_EPOCHS = 10
_CHOICES = {"direction": ("both", "forward", "backward"), "cell": ("lstm", "gru")}


@dataclass(frozen=True)
class FlairSettings:
    """What decides the weights. A run keeps it, so that resuming needs no options."""

    lang: str
    tokenize: bool
    direction: str
    hidden_size: int
    embedding_size: int
    layers: int
    cell: str
    rank: int | None
    batch_size: int
    sequence_length: int
    learning_rate: float
    epochs: float
    dropout: float
    clip: float
    seed: int


def check_choices(chosen: dict[str, Any]) -> None:
    known = {field.name for field in fields(FlairSettings)}
    for name, value in chosen.items():
        option = "--" + name.replace("_", "-")
        if name not in known:
            raise CtxembError(f"There is no setting {name!r}. Known: {', '.join(sorted(known))}.")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise CtxembError(f"{option} is one of {', '.join(_CHOICES[name])}, not {value!r}.")
        if name == "dropout" and not 0 <= value < 1:
            raise CtxembError(f"{option} must be at least 0 and below 1, not {value}.")
        is_size = name not in (*_CHOICES, "lang", "tokenize", "dropout", "seed")
        if is_size and not 0 < value < math.inf:
            raise CtxembError(f"{option} must be above 0, not {value}.")


def complete_settings(
    chosen: dict[str, Any], *, characters: int, on_gpu: bool, adapting: bool, has_budget: bool
) -> FlairSettings:
    """Fill in what the user left open."""
    is_small = characters < 2_000_000
    if is_small:
        hidden_size, batch_size, sequence_length = 256, 32 if characters > 200_000 else 16, 64
    elif on_gpu:
        hidden_size = 1024 if characters < 500_000_000 else 2048
        batch_size, sequence_length = 128, 128
    else:
        hidden_size, batch_size, sequence_length = 512, 64, 64
    if adapting:
        # A trained model learns a small text by heart within a few passes.
        epochs = 3 if is_small else 1
    elif has_budget or on_gpu:
        epochs = _MOST_EPOCHS
    else:
        epochs = min(_MOST_EPOCHS, max(1, round(_CHARACTERS_WANTED / characters)))
    rate = 0.005 * math.sqrt(512 / max(128, chosen.get("hidden_size", hidden_size)))
    defaults = {
        "lang": "en",
        "tokenize": True,
        "direction": "both",
        "hidden_size": hidden_size,
        "embedding_size": 64,
        "layers": 1,
        "cell": "lstm",
        "rank": None,
        "batch_size": batch_size,
        "sequence_length": sequence_length,
        "learning_rate": rate / 4 if adapting else rate,
        "epochs": epochs,
        "dropout": 0.1 if chosen.get("epochs", epochs) > 2 else 0.0,
        "clip": 1.0,
        "seed": 0,
    }
    return FlairSettings(**{**defaults, **chosen})
