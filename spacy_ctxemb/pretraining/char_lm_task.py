"""Training steps and held-out scores for character language models."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..errors import CtxembError
from ..io.checkpoint import Checkpoint
from ..nn.embed.char_lm import DIRECTIONS, CharLM
from ..nn.pretrained import pack_char_lms
from .corpus import ShuffledCorpus
from .distributed import Worker
from .loop import Scores
from .optimizer import RotatedAdam, finish_step, seeded_dropout
from .settings import Settings

_WEIGHT_DECAY = 0.05
# The `Flair` layer reads each sentence from the initial state. So that the model learns to do
# that, each row of a batch goes back to the initial state once in this many steps.
_STEPS_PER_RESTART = 32
_HELD_OUT_ROWS, _HELD_OUT_WINDOW = 64, 64
_IGNORED = -100


@dataclass(frozen=True)
class FlairSettings(Settings):
    """The settings of `pretrain_flair`.

    direction: "both", "forward" or "backward".
    rank: the rank of the recurrent matrix, or None for a full one.
    batch_size, sequence_length: a step reads this many streams of text, this many characters each.
    """

    direction: str
    hidden_size: int
    embedding_size: int
    layers: int
    cell: str
    rank: int | None
    batch_size: int
    sequence_length: int


def as_read(passage: str, direction: str, delimiter: str) -> str:
    """A passage as the model of that direction reads it, with the delimiter that ends it."""
    return (passage if direction == "forward" else passage[::-1]) + delimiter


class Learner:
    """One direction's model with its optimiser.

    carried: (layers, 2, batch_size, hidden_size), the state in which each stream was left.
    """

    def __init__(self, lm: CharLM, settings: FlairSettings, seed: int, worker: Worker) -> None:
        self.lm = lm
        self.settings = settings
        self.device = worker.device
        self.optimizer = RotatedAdam(lm, weight_decay=_WEIGHT_DECAY, worker=worker)
        self.carried = lm.start(settings.batch_size)
        self._seed, self._worker = seed + 2**32 * worker.rank, worker
        self._run_loss = worker.data_parallel(lm)
        self._shard = worker.shard(settings.batch_size)

    def learn(self, windows: Sequence[str], number: int, rate: float) -> float:
        """Make one update on a text from each stream, and return the loss in bits per character."""
        ids = self._to_steps(np.stack([self.lm.encode(window) for window in windows[self._shard]]))
        restarted = slice(number % _STEPS_PER_RESTART, None, _STEPS_PER_RESTART)
        self.carried[:, :, restarted] = self.lm.initial_state
        drop = seeded_dropout(self.settings.dropout, hash((self._seed, number)), self.device)
        steps, rows = len(ids) - 1, ids.shape[1]

        def shard_loss() -> Tensor:
            state = self.carried[:, :, self._shard].clone()
            hiddens, self.carried[:, :, self._shard] = self.lm(
                ids[:-1].flatten(), [rows] * steps, state
            )
            return (
                self._loss(drop(hiddens), ids[1:])
                * self._worker.world_size
                / (steps * len(windows))
            )

        with torch.enable_grad():
            loss = self._run_loss(shard_loss)
            torch.autograd.backward(loss)
        return finish_step(loss, {self.optimizer: rate}, number, self.settings.clip, self._worker)

    def gather_carried(self) -> None:
        """Fetch the rows of `carried` that the other processes have advanced."""
        own = torch.zeros_like(self.carried)
        own[:, :, self._shard] = self.carried[:, :, self._shard]
        self.carried = self._worker.all_reduce(own)

    def bits_per_character(self, text: str) -> float:
        """The mean cost of every character but the first. A long text is read in several rows."""
        ids = self.lm.encode(text)
        rows = min(_HELD_OUT_ROWS, math.ceil(len(ids) / 2000))
        padding = (0, -(len(ids) - 1) % rows)
        inputs = self._to_steps(np.pad(ids[:-1], padding).reshape(rows, -1))
        targets = np.pad(ids[1:], padding, constant_values=_IGNORED).reshape(rows, -1)
        state, total = self.lm.start(rows), 0.0
        with torch.no_grad():
            for window, expected in zip(
                torch.split(inputs, _HELD_OUT_WINDOW),
                torch.split(self._to_steps(targets), _HELD_OUT_WINDOW),
                strict=True,
            ):
                hiddens, state = self.lm(window.flatten(), [rows] * len(window), state)
                total += self._loss(hiddens, expected).item()
        return total / (len(ids) - 1) / math.log(2)

    def _to_steps(self, rows: NDArray[np.int32]) -> Tensor:
        return torch.from_numpy(rows.T.copy()).to(self.device, torch.long)

    def _loss(self, hiddens: Tensor, targets: Tensor) -> Tensor:
        assert self.lm.decoder is not None
        logits = self.lm.decoder(self.lm.project(hiddens))
        return functional.cross_entropy(
            logits, targets.flatten(), ignore_index=_IGNORED, reduction="sum"
        )


class CharLMTask:
    """Trains all directions together on the same passages. It is a `loop.Task`.

    Each row of a batch is a stream of text of its own, which goes on from step to step.
    prepare: turns a passage into the text that the models read.
    """

    def __init__(
        self,
        models: Mapping[str, CharLM],
        corpus: ShuffledCorpus,
        settings: FlairSettings,
        prepare: Callable[[str], str],
        worker: Worker,
    ) -> None:
        if settings.batch_size < worker.world_size:
            raise CtxembError(
                f"--batch-size must be at least the number of processes, {worker.world_size}."
            )
        self._worker = worker
        self.learners = {
            name: Learner(lm, settings, 2 * settings.seed + DIRECTIONS.index(name), worker)
            for name, lm in models.items()
        }
        self._corpus, self._settings, self._prepare = corpus, settings, prepare
        self._held_out = [prepare(passage) for passage in corpus.summary.held_out]
        self._position = 0
        self._passages = corpus.read(settings.seed)
        self._unread = {
            name: [lm.shape.delimiter] * settings.batch_size for name, lm in models.items()
        }
        # For each row, the position and the length of the passages that it has not finished.
        self._sources: list[list[tuple[int, int]]] = [[] for _ in range(settings.batch_size)]

    def step(self, number: int, rate: float) -> float:
        """Update each direction once, and return their mean loss in bits per character."""
        windows = self._next_windows()
        losses = self._worker.run_all(
            [
                partial(each.learn, windows[name], number, rate)
                for name, each in self.learners.items()
            ]
        )
        return sum(losses) / len(losses)

    def evaluate(self) -> Scores:
        """The held-out bits per character and perplexity of each direction."""
        tasks = []
        for name, learner in self.learners.items():
            delimiter = learner.lm.shape.delimiter
            text = "".join(as_read(passage, name, delimiter) for passage in self._held_out)
            tasks.append(partial(learner.bits_per_character, delimiter + text))
        return {
            name: {"bits_per_character": bits, "perplexity": 2 ** min(bits, 1000)}
            for name, bits in zip(self.learners, self._worker.run_all(tasks), strict=True)
        }

    def checkpoint(self) -> Checkpoint:
        """The models of all directions."""
        models = {name: learner.lm for name, learner in self.learners.items()}
        return pack_char_lms(models, self._settings.lang)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The weights, moments and carried states, and the place of each stream in the text."""
        for learner in self.learners.values():
            learner.gather_carried()
        left = {name: list(map(len, rows)) for name, rows in self._unread.items()}
        place = {"position": self._position, "sources": self._sources, "left": left}
        return self._live_tensors(), place

    def set_state(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
        """Take over what `get_state` returned."""
        for name, tensor in self._live_tensors().items():
            tensor.copy_(tensors[name])
        self._position = values["position"]
        self._passages = self._corpus.read(self._settings.seed, self._position)
        if "unread" in values:  # Before release 0.3, a state held the text itself.
            self._unread = values["unread"]
            return
        for row, sources in enumerate(values["sources"]):
            for position, _ in sources:
                self._extend(row, *next(self._corpus.read(self._settings.seed, position - 1)))
            for name, rows in self._unread.items():
                rows[row] = rows[row][max(0, len(rows[row]) - values["left"][name][row]) :]

    def _extend(self, row: int, position: int, passage: str) -> None:
        """Add a passage to a row's stream, and note where the row's unread text comes from."""
        passage, sources = self._prepare(passage), self._sources[row]
        for name, rows in self._unread.items():
            rows[row] += as_read(passage, name, self.learners[name].lm.shape.delimiter)
        sources.append((position, len(passage)))
        unread = max(len(rows[row]) for rows in self._unread.values())
        while sum(length for _, length in sources[1:]) >= unread > 0:
            del sources[0]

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
                self._extend(row, self._position, passage)
        # A window's last character is only a target here, and the first input of the next.
        windows = {name: [t[: length + 1] for t in rows] for name, rows in self._unread.items()}
        self._unread = {name: [t[length:] for t in rows] for name, rows in self._unread.items()}
        return windows
