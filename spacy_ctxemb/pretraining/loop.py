"""The training loop that every kind of language model shares, with its saving and resuming."""

import json
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from safetensors import safe_open

from ..errors import CtxembError
from ..io.atomic import write_atomically
from ..io.checkpoint import tensors_to_bytes
from ..io.terminal import progress_bar
from .corpus import TRAINING_FOLDER, reading_run_file
from .task import Scores, Task

_STATE_FILE, _SCORES_FILE = f"{TRAINING_FOLDER}/state.safetensors", f"{TRAINING_FOLDER}/scores.json"
_WARM_UP_STEPS, _WARM_UP_SHARE = 100, 0.05
_DECAY_SHARE = 0.7
_SECONDS_BEFORE_ESTIMATE, _STEPS_BEFORE_ESTIMATE = 10, 20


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

    def steps_left(self, progress: Progress, last_step: int, seconds_per_step: float) -> int:
        """The steps that remain, or as many of them as fit into the time that remains."""
        left = last_step - progress.steps
        if self.max_hours:
            affordable = (3600 * self.max_hours - progress.seconds) / seconds_per_step
            left = min(left, math.ceil(affordable))
        return max(left, 0)


def train(task: Task[Any], schedule: Schedule, stop_at: int | None, save_minutes: float) -> Scores:
    """Train from the state in the task's folder, if there is one, and return the last scores.

    After Ctrl-C or SIGTERM, the step under way ends and is saved. `KeyboardInterrupt` follows.
    """
    progress = first = _restore(task)
    worker, last_step = task.worker, min(schedule.steps, stop_at or schedule.steps)
    began, last_save, has_estimate = time.monotonic(), 0.0, False
    title = "Training" if worker.is_main else None
    bar = progress_bar(title, unit=" steps", initial=first.steps, delay=0)
    with _deferred_interrupt() as interrupt, bar:
        while progress.steps < last_step and schedule.share_done(progress) < 1:
            loss = task.step(progress.steps + 1, schedule.rate(progress))
            if not math.isfinite(loss):
                raise CtxembError(
                    f"The loss is not finite at step {progress.steps + 1}. Any checkpoint in "
                    f"{task.folder} is from before that. Start again with a lower --learning-rate."
                )
            # All processes use one clock, as it decides the rate, the saves and the end.
            elapsed = worker.mean(time.monotonic() - began)
            progress = Progress(progress.steps + 1, first.seconds + elapsed)
            made = progress.steps - first.steps
            pace = max(elapsed, 1e-6) / made
            left = schedule.steps_left(progress, last_step, pace)
            bar.total = progress.steps + left
            bar.set_postfix_str(f"{loss:.3f} bits", refresh=False)
            bar.update()
            knows_pace = elapsed > _SECONDS_BEFORE_ESTIMATE or made >= _STEPS_BEFORE_ESTIMATE
            if knows_pace and not has_estimate:
                duration, has_estimate = timedelta(seconds=round(left * pace)), True
                worker.say(f"Expected duration: {duration} (h:mm:ss) for {left:,} more steps")
            if worker.mean(interrupt.is_set()):
                _save(task, progress)  # Scoring it could take a minute.
                worker.say(f"Stopped. Step {progress.steps:,} is saved. Pass --resume to go on.")
                raise KeyboardInterrupt
            if left and elapsed - last_save >= 60 * save_minutes:
                _score_and_save(task, progress)
                last_save = worker.mean(time.monotonic() - began)
        bar.close()
        scores = _score_and_save(task, progress)
        if worker.mean(interrupt.is_set()):
            raise KeyboardInterrupt
    return scores


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """In the block, a first Ctrl-C or SIGTERM only sets the event. A second interrupts at once."""
    interrupt, is_main = threading.Event(), threading.current_thread() is threading.main_thread()

    def defer(*_: object) -> None:
        if interrupt.is_set():
            raise KeyboardInterrupt
        interrupt.set()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            # A program that handles or ignores a signal itself is left alone.
            if is_main and signal.getsignal(number) is signal.default_int_handler:
                former = signal.signal(number, defer)
                stack.callback(signal.signal, number, former)
        yield interrupt


def _score_and_save(task: Task[Any], progress: Progress) -> Scores:
    scores = task.evaluate()
    if not all(math.isfinite(value) for part in scores.values() for value in part.values()):
        raise CtxembError(
            f"The held-out loss is not finite at step {progress.steps}, so nothing was saved. "
            "Start again with a lower --learning-rate."
        )
    _save(task, progress)
    report = json.dumps({**asdict(progress), "held_out": scores}, indent=1).encode()
    task.worker.on_main(lambda: write_atomically(task.folder / _SCORES_FILE, report))
    for name, part in scores.items():
        listed = (f"{value:.3f} {key.replace('_', ' ')}" for key, value in part.items())
        task.worker.say(f"Step {progress.steps:,}, {name}, held out: {', '.join(listed)}")
    return scores


def _save(task: Task[Any], progress: Progress) -> None:
    """The state holds the weights too, so a kill between the two files loses nothing."""
    tensors, place = task.tensors(), task.batches.get_place()

    def write() -> None:
        metadata = {"progress": json.dumps(asdict(progress)), "task": json.dumps(place)}
        write_atomically(task.folder / _STATE_FILE, tensors_to_bytes(tensors, metadata))
        task.checkpoint().write_files(task.folder)

    task.worker.on_main(write)


def _restore(task: Task[Any]) -> Progress:
    tensors, path = task.tensors(), task.folder / _STATE_FILE
    # Scores are written after the state, so a run that has neither has not been saved yet.
    if not path.exists() and not (task.folder / _SCORES_FILE).exists():
        return Progress()
    with reading_run_file(path), safe_open(path, "pt") as saved:
        for name, tensor in tensors.items():
            tensor.copy_(saved.get_tensor(name))
        task.batches.set_place(json.loads(saved.metadata()["task"]))
        return Progress(**json.loads(saved.metadata()["progress"]))
