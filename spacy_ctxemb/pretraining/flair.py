"""Pretraining Flair's character language models. This is `ctxemb pretrain flair` as a function."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..errors import CtxembError
from ..io.checkpoint import Checkpoint
from ..io.files import DEFAULT_ENCODING
from ..nn.embed.flair import CharLM
from ..nn.pretrained import load_char_lms, pack_char_lms
from ..predict.flair import DIRECTIONS, CharLMShape
from .corpus import UNKNOWN, ShuffledCorpus, tokenize
from .run import Run
from .task import Scores, Settings, Situation, Source, Task

_SHAPE_SETTINGS = ("embedding_size", "hidden_size", "layers", "cell", "rank")
# Rarer characters stay unknown. That also teaches the model what to do with an unknown one.
_LEAST_SHARE, _MOST_CHARACTERS = 1e-6, 8000
# The `Flair` layer reads each sentence from the initial state. So that the model learns to do
# that, each row of a batch goes back to the initial state once in this many steps.
_STEPS_PER_RESTART = 32
_HELD_OUT_ROWS, _HELD_OUT_WINDOW = 64, 64
_IGNORED = -100


def pretrain_flair(
    texts: Sequence[str | Path],
    output: str | Path,
    *,
    valid: str | Path | None = None,
    init_from: str | Path | None = None,
    resume: bool = False,
    force: bool = False,
    max_steps: int | None = None,
    max_hours: float | None = None,
    save_minutes: float = 5.0,
    encoding: str = DEFAULT_ENCODING,
    gpu_id: int = -1,
    mixed_precision: bool = False,
    **settings: Any,
) -> Scores:
    """Train character language models on raw text, and leave a checkpoint in `output`.

    texts: files or folders of text, in the given `encoding`.
    valid: a file of held-out text. The default is a sample of `texts`.
    init_from: a checkpoint or a bundled name to adapt.
    resume: go on with the run in `output`, if there is one.
    force: replace the files of an earlier run in `output`.
    max_steps: stop at this step. The schedule is not shortened, so that `resume` can go on.
    max_hours: fit the schedule to this much training time.
    save_minutes: the time between checkpoints.
    gpu_id: the GPU to train on, or -1 for the CPU.
    mixed_precision: multiply in bfloat16.
    settings: any fields of `FlairSettings`. Those left out, or None, get defaults to suit the text.

    Returns the held-out bits per character and perplexity of each direction. After Ctrl-C, the run
    is saved before `KeyboardInterrupt` is raised.
    """
    return Run(_FlairTask, **locals()).complete()


@dataclass(frozen=True)
class FlairSettings(Settings):
    """The settings of `pretrain_flair`.

    direction: "both", "forward" or "backward".
    rank: the rank of the recurrent matrix, or None for a full one.
    batch_size, sequence_length: a step reads this many streams of text, this many characters each.
    """

    hidden_size: int
    batch_size: int
    sequence_length: int
    direction: str = "both"
    embedding_size: int = 64
    layers: int = 1
    cell: str = "lstm"
    rank: int | None = None


class _FlairTask(Task[FlairSettings]):
    """Trains all directions together on the same passages."""

    kind, settings_type = "flair", FlairSettings
    batches: "_Streams"

    @staticmethod
    def fixed_by(source: str | Path) -> dict[str, Any]:
        (first, lm), *others = load_char_lms(source).items()
        fixed = {name: getattr(lm.shape, name) for name in _SHAPE_SETTINGS}
        return fixed if others else {**fixed, "direction": first}

    @staticmethod
    def defaults(situation: Situation) -> dict[str, Any]:
        if situation.is_small:
            hidden_size, batch_size, length = 256, 32 if situation.characters > 200_000 else 16, 64
        elif situation.gpus:
            hidden_size = 1024 if situation.characters < 500_000_000 else 2048
            batch_size, length = 128 * situation.gpus, 128
        else:
            hidden_size, batch_size, length = 512, 64, 64
        rate = 0.005 * math.sqrt(512 / max(128, situation.chosen.get("hidden_size", hidden_size)))
        sizes = {"hidden_size": hidden_size, "batch_size": batch_size, "sequence_length": length}
        return sizes | situation.defaults(rate)

    @staticmethod
    def begin(settings: FlairSettings, corpus: ShuffledCorpus, source: Source) -> Checkpoint:
        characters = _frequent_characters(corpus.summary.character_counts)
        if source is None:
            shape = CharLMShape(**{name: getattr(settings, name) for name in _SHAPE_SETTINGS})
            models = {name: CharLM([UNKNOWN, *characters], shape) for name in _directions(settings)}
        else:
            known = load_char_lms(source)
            models = {name: _extended(known[name], characters) for name in _directions(settings)}
        return pack_char_lms(models, settings.lang)

    @staticmethod
    def plan(settings: FlairSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        # Tokenising adds spaces. A sample says how many, without a pass over the corpus.
        sample = [passage for _, passage in islice(corpus.read(0), 1000)]
        spelled = sum(len(_spelled(passage, settings)) + 1 for passage in sample)
        growth = spelled / sum(len(passage) + 1 for passage in sample)
        characters = settings.epochs * corpus.summary.characters * growth
        return math.ceil(characters / (settings.batch_size * settings.sequence_length)), (
            f"{' and '.join(_directions(settings))}, hidden size {settings.hidden_size}; "
            f"batches of {settings.batch_size} x {settings.sequence_length}"
        )

    def load(self, corpus: ShuffledCorpus) -> None:
        rows, processes = self.settings.batch_size, self.worker.world_size
        if rows < processes:
            raise CtxembError(
                f"--batch-size must be at least the number of processes, {processes}."
            )
        self._models, self._shard = load_char_lms(self.folder), self.worker.shard(rows)
        for name, lm in self._models.items():
            self.add_part(f"{name}.", lm)
        self._run_loss = {name: self.worker.data_parallel(lm) for name, lm in self._models.items()}
        # The state in which each stream was left, as (layers, 2, batch_size, hidden_size).
        self._carried = {name: lm.start(rows) for name, lm in self._models.items()}
        delimiters = {name: lm.shape.delimiter for name, lm in self._models.items()}
        self.batches = _Streams(corpus, self.settings, delimiters)

    def step(self, number: int, rate: float) -> float:
        windows = self.batches.next()
        updates = [partial(self._learn, name, windows[name], number, rate) for name in windows]
        return sum(self.worker.run_all(updates)) / len(updates)

    @torch.enable_grad()
    def _learn(self, direction: str, windows: Sequence[str], number: int, rate: float) -> float:
        """Update one direction on a text from each stream, and return its bits per character."""
        lm, carried, worker = self._models[direction], self._carried[direction], self.worker
        ids = self._to_steps(np.stack([lm.encode(window) for window in windows[self._shard]]))
        steps, rows = len(ids) - 1, ids.shape[1]
        carried[:, :, number % _STEPS_PER_RESTART :: _STEPS_PER_RESTART] = lm.initial_state
        seed = 2 * self.settings.seed + DIRECTIONS.index(direction) + 2**32 * worker.rank
        drop = self.dropout(seed, number)

        def shard_loss() -> Tensor:
            state = carried[:, :, self._shard].clone()
            hiddens, carried[:, :, self._shard] = lm(ids[:-1].flatten(), [rows] * steps, state)
            return _loss(lm, drop(hiddens), ids[1:]) * worker.world_size / (steps * len(windows))

        loss = self._run_loss[direction](shard_loss)
        torch.autograd.backward(loss)
        return self.update(loss, number, {f"{direction}.": rate})

    def evaluate(self) -> Scores:
        found = self.worker.run_all([partial(self._held_out_bits, name) for name in self._models])
        return {
            name: {"bits_per_character": bits, "perplexity": 2 ** min(bits, 1000)}
            for name, bits in zip(self._models, found, strict=True)
        }

    @torch.no_grad()
    def _held_out_bits(self, direction: str) -> float:
        """The mean cost of every character but the first. A long text is read in several rows."""
        lm = self._models[direction]
        ids = lm.encode(self.batches.held_out[direction])
        rows = min(_HELD_OUT_ROWS, math.ceil(len(ids) / 2000))
        padding = (0, -(len(ids) - 1) % rows)
        inputs = self._to_steps(np.pad(ids[:-1], padding).reshape(rows, -1))
        targets = self._to_steps(
            np.pad(ids[1:], padding, constant_values=_IGNORED).reshape(rows, -1)
        )
        state, total = lm.start(rows), 0.0
        for start in range(0, len(inputs), _HELD_OUT_WINDOW):
            window = inputs[start : start + _HELD_OUT_WINDOW]
            hiddens, state = lm(window.flatten(), [rows] * len(window), state)
            total += _loss(lm, hiddens, targets[start : start + len(window)]).item()
        return total / (len(ids) - 1) / math.log(2)

    def _to_steps(self, rows: NDArray[np.int32]) -> Tensor:
        return torch.from_numpy(rows.T.copy()).to(self.worker.device, torch.long)

    def checkpoint(self) -> Checkpoint:
        return pack_char_lms(self._models, self.settings.lang)

    def tensors(self) -> dict[str, Tensor]:
        # Each process has advanced only its own rows of the carried states.
        for name, carried in self._carried.items():
            own = torch.zeros_like(carried)
            own[:, :, self._shard] = carried[:, :, self._shard]
            self._carried[name] = self.worker.all_reduce(own)
        return super().tensors() | {f"carried.{name}": t for name, t in self._carried.items()}


class _Streams:
    """The `Batches` of character models. Each row is a stream that goes on from step to step.

    delimiters: by direction, what ends a passage.
    """

    def __init__(
        self, corpus: ShuffledCorpus, settings: FlairSettings, delimiters: Mapping[str, str]
    ) -> None:
        self._corpus, self._settings, self._delimiters = corpus, settings, delimiters
        self._position, self._passages = 0, corpus.read(settings.seed)
        self._unread = {name: [end] * settings.batch_size for name, end in delimiters.items()}
        # For each row, the position and the length of the passages that it has not finished.
        self._sources: list[list[tuple[int, int]]] = [[] for _ in range(settings.batch_size)]
        held_out = [_spelled(passage, settings) for passage in corpus.summary.held_out]
        self.held_out = {
            name: end + "".join(self._as_read(passage, name) for passage in held_out)
            for name, end in delimiters.items()
        }

    def next(self) -> dict[str, list[str]]:
        """By direction, the next window of each stream."""
        length = self._settings.sequence_length
        for row in range(self._settings.batch_size):
            while any(len(rows[row]) <= length for rows in self._unread.values()):
                self._position, passage = next(self._passages)
                self._extend(row, self._position, passage)
        # A window's last character is only a target here, and the first input of the next.
        windows = {name: [t[: length + 1] for t in rows] for name, rows in self._unread.items()}
        self._unread = {name: [t[length:] for t in rows] for name, rows in self._unread.items()}
        return windows

    def get_place(self) -> dict[str, Any]:
        left = {name: list(map(len, rows)) for name, rows in self._unread.items()}
        return {"position": self._position, "sources": self._sources, "left": left}

    def set_place(self, place: Mapping[str, Any]) -> None:
        self._position = place["position"]
        self._passages = self._corpus.read(self._settings.seed, self._position)
        if "unread" in place:  # A run that was stored before release 0.3 holds the text itself.
            self._unread = place["unread"]
            return
        for row, sources in enumerate(place["sources"]):
            for position, _ in sources:
                self._extend(row, *next(self._corpus.read(self._settings.seed, position - 1)))
            for name, rows in self._unread.items():
                rows[row] = rows[row][max(0, len(rows[row]) - place["left"][name][row]) :]

    def _extend(self, row: int, position: int, passage: str) -> None:
        """Add a passage to a row's stream, and note where the row's unread text comes from."""
        passage, sources = _spelled(passage, self._settings), self._sources[row]
        for name, rows in self._unread.items():
            rows[row] += self._as_read(passage, name)
        sources.append((position, len(passage)))
        unread = max(len(rows[row]) for rows in self._unread.values())
        while sum(length for _, length in sources[1:]) >= unread > 0:
            del sources[0]

    def _as_read(self, passage: str, direction: str) -> str:
        return (passage if direction == "forward" else passage[::-1]) + self._delimiters[direction]


def _directions(settings: FlairSettings) -> list[str]:
    return [name for name in DIRECTIONS if settings.direction in ("both", name)]


def _spelled(passage: str, settings: FlairSettings) -> str:
    """A passage as the `Flair` layer will spell it: as tokens and spaces."""
    if not settings.tokenize:
        return passage
    return " ".join([token.text for token in tokenize(passage, settings.lang)])


def _loss(lm: CharLM, hiddens: Tensor, targets: Tensor) -> Tensor:
    assert lm.decoder is not None
    logits, targets = lm.decoder(lm.project(hiddens)), targets.flatten()
    return functional.cross_entropy(logits, targets, ignore_index=_IGNORED, reduction="sum")


def _frequent_characters(counts: Mapping[str, int]) -> list[str]:
    """The characters that a model should know: newline, space, then the commonest first."""
    least = _LEAST_SHARE * sum(counts.values())
    ranked = sorted(counts, key=lambda character: (-counts[character], character))
    frequent = [character for character in ranked if counts[character] >= least]
    return list(dict.fromkeys(["\n", " ", *frequent[:_MOST_CHARACTERS]]))


def _extended(lm: CharLM, characters: Sequence[str]) -> CharLM:
    """A trainable copy of `lm` that also knows `characters`. Each starts as the unknown one."""
    known = set(lm.characters)
    added = [character for character in characters if character not in known]
    extended = CharLM([*lm.characters, *added], replace(lm.shape, has_decoder=True))
    rows = torch.tensor([*range(len(lm.characters)), *[lm.shape.unknown_id] * len(added)])
    weights = {
        name: tensor[rows] if name.startswith(("encoder.", "decoder.")) else tensor
        for name, tensor in lm.state_dict().items()
    }
    extended.load_state_dict({**extended.state_dict(), **weights})
    return extended
