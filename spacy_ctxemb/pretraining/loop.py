"""The training loop that every kind of language model shares, with its saving and resuming."""

import json
import math
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

from safetensors import safe_open
from torch import Tensor
from tqdm import tqdm

from ..errors import CtxembError
from ..io.atomic import write_atomically
from ..io.checkpoint import Checkpoint, tensors_to_bytes
from .distributed import Worker
from .folder import TRAINING_FOLDER, reading_run_file

_STATE_FILE, _SCORES_FILE = "state.safetensors", "scores.json"
_WARM_UP_STEPS, _WARM_UP_SHARE = 100, 0.05
_DECAY_SHARE = 0.7
_SECONDS_BEFORE_ESTIMATE, _STEPS_BEFORE_ESTIMATE = 10, 20

# Held-out scores, by direction and then by measure.
Scores = dict[str, dict[str, float]]


class Task(Protocol):
    """A model with its optimiser and its place in the text."""

    def step(self, number: int, rate: float) -> float:
        """Make update `number`, counted from 1, and return its loss in bits.

        A loss that is not finite changes no weight.
        """

    def evaluate(self) -> Scores:
        """Score the held-out text."""

    def checkpoint(self) -> Checkpoint:
        """The model as it is now."""

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that the next step depends on, as tensors and as values that JSON can hold.

        They hold no text, since they stay in the folder of a finished run.
        """

    def set_state(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
        """Take over what `get_state` returned."""


@dataclass
class Progress:
    """The steps that a run has made and the time that they took, over all its starts."""

    steps: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Schedule:
    """The learning rate warms up, holds, then falls to zero as the steps or the hours run out."""

    steps: int
    learning_rate: float
    max_hours: float | None = None

    def share_done(self, progress: Progress) -> float:
        """How much of the schedule has passed, from 0 to 1."""
        by_time = progress.seconds / (3600 * self.max_hours) if self.max_hours else 0.0
        return max(progress.steps / self.steps, by_time)

    def rate(self, progress: Progress) -> float:
        """The learning rate of the next step."""
        done = self.share_done(progress)
        warm_up = max((progress.steps + 1) / _WARM_UP_STEPS, done / _WARM_UP_SHARE)
        return self.learning_rate * min(warm_up, 1.0, (1 - done) / _DECAY_SHARE)

    def steps_left(self, progress: Progress, seconds_per_step: float) -> int:
        """The steps that remain, or as many of them as fit into the time that remains."""
        left = self.steps - progress.steps
        if self.max_hours:
            affordable = (3600 * self.max_hours - progress.seconds) / seconds_per_step
            left = min(left, math.ceil(affordable))
        return max(left, 0)


def train(
    task: Task,
    schedule: Schedule,
    output: Path,
    worker: Worker,
    *,
    stop_at: int | None,
    save_minutes: float,
) -> Scores:
    """Train from the state in `output`, if there is one, and return the last held-out scores.

    After Ctrl-C or SIGTERM, the step under way ends and is saved. `KeyboardInterrupt` follows.
    """
    progress = first = _restore(task, output)
    last_step = min(schedule.steps, stop_at or schedule.steps)
    began, last_save = time.monotonic(), 0.0
    with _deferred_interrupt() as interrupt, closing(_Bar(first, last_step, worker)) as bar:
        while progress.steps < last_step and schedule.share_done(progress) < 1:
            loss = task.step(progress.steps + 1, schedule.rate(progress))
            if not math.isfinite(loss):
                raise CtxembError(
                    f"The loss is not finite at step {progress.steps + 1}. Any checkpoint in "
                    f"{output} is from before that. Start again with a lower --learning-rate."
                )
            # All processes use one clock, as it decides the rate, the saves and the end.
            elapsed = worker.mean(time.monotonic() - began)
            progress = Progress(progress.steps + 1, first.seconds + elapsed)
            pace = max(elapsed, 1e-6) / (progress.steps - first.steps)
            left = min(schedule.steps_left(progress, pace), last_step - progress.steps)
            bar.advance(loss, left, pace)
            if worker.mean(interrupt.is_set()):
                _save(task, progress, output, worker)  # Scoring it could take a minute.
                _say(f"Stopped. Step {progress.steps:,} is saved. Pass --resume to go on.", worker)
                raise KeyboardInterrupt
            if left and elapsed - last_save >= 60 * save_minutes:
                _score_and_save(task, progress, output, worker)
                last_save = worker.mean(time.monotonic() - began)
        bar.close()
        scores = _score_and_save(task, progress, output, worker)
        if worker.mean(interrupt.is_set()):
            raise KeyboardInterrupt
    return scores


def perplexity(nats: float) -> float:
    """The perplexity of a mean loss. It is capped where a float would overflow."""
    return math.exp(min(nats, 700))


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """In the block, a first Ctrl-C or SIGTERM only sets the event. A second interrupts at once."""
    interrupt, numbers = threading.Event(), list[int]()
    if threading.current_thread() is threading.main_thread():
        # A program that handles or ignores a signal itself is left alone.
        stops = signal.SIGINT, signal.SIGTERM
        numbers = [n for n in stops if signal.getsignal(n) is signal.default_int_handler]

    def restore() -> None:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)

    def defer(*_: object) -> None:
        restore()
        interrupt.set()

    for number in numbers:
        signal.signal(number, defer)
    try:
        yield interrupt
    finally:
        restore()


class _Bar:
    """The progress bar. After the first steps it also prints the expected duration, once."""

    def __init__(self, first: Progress, last_step: int, worker: Worker) -> None:
        self._worker, self._steps, self._has_estimate = worker, 0, False
        self._bar = tqdm(
            desc="Training",
            unit=" steps",
            total=last_step,
            initial=first.steps,
            mininterval=1,
            disable=not worker.is_main,
        )

    def advance(self, loss: float, steps_left: int, seconds_per_step: float) -> None:
        self._steps += 1
        self._bar.total = self._bar.n + 1 + steps_left
        self._bar.set_postfix_str(f"{loss:.3f} bits", refresh=False)
        self._bar.update()
        has_waited = self._steps * seconds_per_step > _SECONDS_BEFORE_ESTIMATE
        if not self._has_estimate and (has_waited or self._steps >= _STEPS_BEFORE_ESTIMATE):
            duration = timedelta(seconds=round(steps_left * seconds_per_step))
            estimate = f"{duration} (h:mm:ss) for {steps_left:,} more steps"
            _say(f"Expected duration: {estimate}", self._worker)
            self._has_estimate = True

    def close(self) -> None:
        self._bar.close()


def _say(message: str, worker: Worker) -> None:
    if worker.is_main:
        with tqdm.external_write_mode():
            print(message, flush=True)


def _score_and_save(task: Task, progress: Progress, output: Path, worker: Worker) -> Scores:
    scores = task.evaluate()
    if not all(math.isfinite(value) for part in scores.values() for value in part.values()):
        raise CtxembError(
            f"The held-out loss is not finite at step {progress.steps}, so nothing was saved. "
            "Start again with a lower --learning-rate."
        )
    _save(task, progress, output, worker)
    report = json.dumps({**asdict(progress), "held_out": scores}, indent=1).encode()
    worker.on_main(lambda: write_atomically(output / TRAINING_FOLDER / _SCORES_FILE, report))
    for name, part in scores.items():
        listed = (f"{value:.3f} {key.replace('_', ' ')}" for key, value in part.items())
        _say(f"Step {progress.steps:,}, {name}, held out: {', '.join(listed)}", worker)
    return scores


def _save(task: Task, progress: Progress, output: Path, worker: Worker) -> None:
    """The state holds the weights too, so a kill between the two files loses nothing."""
    tensors, values = task.get_state()

    def write() -> None:
        metadata = {"progress": json.dumps(asdict(progress)), "task": json.dumps(values)}
        state = tensors_to_bytes(tensors, metadata)
        write_atomically(output / TRAINING_FOLDER / _STATE_FILE, state)
        task.checkpoint().write_files(output)

    worker.on_main(write)


def _restore(task: Task, output: Path) -> Progress:
    path = output / TRAINING_FOLDER / _STATE_FILE
    # Scores are written after the state, so a run that has neither has not been saved yet.
    if not path.exists() and not path.with_name(_SCORES_FILE).exists():
        return Progress()
    with reading_run_file(path), safe_open(path, "pt") as saved:
        names, metadata = saved.keys(), saved.metadata()
        tensors = {name: saved.get_tensor(name) for name in names}
        task.set_state(tensors, json.loads(metadata["task"]))
        return Progress(**json.loads(metadata["progress"]))
