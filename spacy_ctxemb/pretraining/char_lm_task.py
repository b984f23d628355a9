"""Training steps and held-out scores for character language models."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..errors import CtxembError
from ..io.checkpoint import Checkpoint
from ..nn.embed.char_lm import DIRECTIONS, CharLM
from ..nn.pretrained import pack_char_lms
from ..runtime.threads import side_by_side
from .corpus import ShuffledCorpus
from .distributed import Team
from .loop import Scores
from .optimizer import RotatedAdam, finish_step, seeded_dropout
from .settings import Settings

Result = TypeVar("Result")

_WEIGHT_DECAY = 0.05
# The `Flair` layer starts from the initial state, so each row of a batch does now and then.
_STEPS_PER_RESTART = 32
_HELD_OUT_ROWS, _HELD_OUT_WINDOW = 64, 64
_IGNORED = -100


@dataclass(frozen=True)
class FlairSettings(Settings):
    direction: str
    hidden_size: int
    embedding_size: int
    layers: int
    cell: str
    rank: int | None
    batch_size: int
    sequence_length: int


def as_read(passage: str, direction: str, delimiter: str) -> str:
    return (passage if direction == "forward" else passage[::-1]) + delimiter


class Learner:
    """One direction's model, optimiser and carried state. Its `settings` have no gaps."""

    def __init__(self, lm: CharLM, settings: FlairSettings, seed: int, team: Team) -> None:
        self.lm = lm
        self.settings = settings
        self.device = team.device
        self.optimizer = RotatedAdam(lm, weight_decay=_WEIGHT_DECAY, team=team)
        self.carried = lm.start(settings.batch_size)
        self._seed, self._team, self._shared = seed + 2**32 * team.rank, team, team.share(lm)
        self._own = team.own(settings.batch_size)

    def learn(self, windows: Sequence[str], number: int, rate: float) -> float:
        """One update on texts of one length. Returns the loss in bits per character."""
        ids = self._to_steps(np.stack([self.lm.encode(window) for window in windows[self._own]]))
        restarted = slice(number % _STEPS_PER_RESTART, None, _STEPS_PER_RESTART)
        self.carried[:, :, restarted] = self.lm.initial_state
        drop = seeded_dropout(self.settings.dropout, hash((self._seed, number)), self.device)
        steps, rows = len(ids) - 1, ids.shape[1]

        def own_loss() -> Tensor:
            state = self.carried[:, :, self._own].clone()
            hiddens, self.carried[:, :, self._own] = self.lm(
                ids[:-1].flatten(), [rows] * steps, state
            )
            return self._loss(drop(hiddens), ids[1:]) * self._team.size / (steps * len(windows))

        with torch.enable_grad():
            (loss := self._shared(own_loss)).backward()
        return finish_step(loss, {self.optimizer: rate}, number, self.settings.clip, self._team)

    def gather_carried(self) -> None:
        """Fetch the other processes' rows."""
        own = torch.zeros_like(self.carried)
        own[:, :, self._own] = self.carried[:, :, self._own]
        self.carried = self._team.total(own)

    def bits_per_character(self, text: str) -> float:
        """The mean cost of every character but the first."""
        ids = self.lm.encode(text)
        rows = min(_HELD_OUT_ROWS, math.ceil(len(ids) / 2000))
        padding = (0, -(len(ids) - 1) % rows)
        inputs = self._to_steps(np.pad(ids[:-1], padding).reshape(rows, -1))
        targets = np.pad(ids[1:], padding, constant_values=_IGNORED).reshape(rows, -1)
        state, total = self.lm.start(rows), 0.0
        with torch.no_grad():
            for window, expected in zip(
                inputs.split(_HELD_OUT_WINDOW),
                self._to_steps(targets).split(_HELD_OUT_WINDOW),
                strict=True,
            ):
                hiddens, state = self.lm(window.flatten(), [rows] * len(window), state)
                total += self._loss(hiddens, expected).item()
        return total / (len(ids) - 1) / math.log(2)

    def _to_steps(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows.T.copy()).to(self.device, torch.long)

    def _loss(self, hiddens: Tensor, targets: Tensor) -> Tensor:
        assert self.lm.decoder is not None
        logits = self.lm.decoder(self.lm.project(hiddens))
        return functional.cross_entropy(
            logits, targets.flatten(), ignore_index=_IGNORED, reduction="sum"
        )


class CharLMTask:
    """All directions step together through the same passages, each row a stream of its own."""

    def __init__(
        self,
        models: Mapping[str, CharLM],
        corpus: ShuffledCorpus,
        settings: FlairSettings,
        prepare: Callable[[str], str],
        team: Team,
    ) -> None:
        if settings.batch_size < team.size:
            raise CtxembError(
                f"--batch-size must be at least the number of processes, {team.size}."
            )
        self._team = team
        self.learners = {
            name: Learner(lm, settings, 2 * settings.seed + DIRECTIONS.index(name), team)
            for name, lm in models.items()
        }
        self._corpus, self._settings, self._prepare = corpus, settings, prepare
        self._held_out = [prepare(passage) for passage in corpus.summary.held_out]
        self._position = 0
        self._passages = corpus.read(settings.seed)
        self._unread = {
            name: [lm.shape.delimiter] * settings.batch_size for name, lm in models.items()
        }

    def step(self, number: int, rate: float) -> float:
        windows = self._next_windows()
        losses = self._run(
            [
                partial(each.learn, windows[name], number, rate)
                for name, each in self.learners.items()
            ]
        )
        return sum(losses) / len(losses)

    def evaluate(self) -> Scores:
        tasks = []
        for name, learner in self.learners.items():
            delimiter = learner.lm.shape.delimiter
            text = "".join(as_read(passage, name, delimiter) for passage in self._held_out)
            tasks.append(partial(learner.bits_per_character, delimiter + text))
        return {
            name: {"bits_per_character": bits, "perplexity": 2 ** min(bits, 1000)}
            for name, bits in zip(self.learners, self._run(tasks), strict=True)
        }

    def checkpoint(self) -> Checkpoint:
        models = {name: learner.lm for name, learner in self.learners.items()}
        return pack_char_lms(models, self._settings.lang)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        for learner in self.learners.values():
            learner.gather_carried()
        return self._live_tensors(), {"position": self._position, "unread": self._unread}

    def set_state(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
        for name, tensor in self._live_tensors().items():
            tensor.copy_(tensors[name])
        self._position, self._unread = values["position"], values["unread"]
        self._passages = self._corpus.read(self._settings.seed, self._position)

    def _live_tensors(self) -> dict[str, Tensor]:
        tensors = self.checkpoint().tensors
        for name, learner in self.learners.items():
            tensors[f"carried.{name}"] = learner.carried
            tensors |= {f"optimizer.{name}.{k}": v for k, v in learner.optimizer.state.items()}
        return tensors

    def _next_windows(self) -> dict[str, list[str]]:
        length = self._settings.sequence_length
        for row in range(self._settings.batch_size):
            while any(len(rows[row]) <= length for rows in self._unread.values()):
                self._position, passage = next(self._passages)
                passage = self._prepare(passage)
                for name, rows in self._unread.items():
                    rows[row] += as_read(passage, name, self.learners[name].lm.shape.delimiter)
        # A window's last character is only a target here, and the first input of the next.
        windows = {name: [t[: length + 1] for t in rows] for name, rows in self._unread.items()}
        self._unread = {name: [t[length:] for t in rows] for name, rows in self._unread.items()}
        return windows

    def _run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        if self._team.may_use_threads:
            return side_by_side(tasks)
        return [task() for task in tasks]
