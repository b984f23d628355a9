"""The training loop that every kind of language model shares."""

import json
import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError, safe_open
from torch import Tensor
from tqdm import tqdm

from ..errors import CtxembError
from ..io.checkpoint import Checkpoint, tensors_to_bytes
from ..io.outputs import write_atomically
from .distributed import Team

TRAINING_FOLDER = "training"
_STATE_FILE, _SCORES_FILE = "state.safetensors", "scores.json"
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.7
_SECONDS_BEFORE_ESTIMATE = 10

Scores = dict[str, dict[str, float]]


class Task(Protocol):
    """A model with its optimiser and its place in the text."""

    def step(self, number: int, rate: float) -> float:
        """Make update `number` and return its loss in bits. A loss that is not finite
        changes no weight."""

    def evaluate(self) -> Scores:
        """Held-out scores, by direction and measure."""

    def checkpoint(self) -> Checkpoint: ...

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that the next step depends on, as tensors and JSON."""

    def set_state(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None: ...


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Schedule:
    """The rate warms up, holds, then falls to zero as the steps or the hours run out."""

    steps: int
    learning_rate: float
    max_hours: float | None = None

    def share_done(self, progress: Progress) -> float:
        by_time = progress.seconds / (3600 * self.max_hours) if self.max_hours else 0.0
        return max(progress.steps / self.steps, by_time)

    def rate(self, progress: Progress) -> float:
        done = self.share_done(progress)
        warm_up = max((progress.steps + 1) / _WARM_UP_STEPS, done / 0.05)
        return self.learning_rate * min(warm_up, 1.0, (1 - done) / _DECAY_SHARE)

    def steps_left(self, progress: Progress, seconds_per_step: float) -> int:
        left = self.steps - progress.steps
        if self.max_hours:
            affordable = (3600 * self.max_hours - progress.seconds) / seconds_per_step
            left = min(left, math.ceil(affordable))
        return max(left, 0)


def train(
    task: Task,
    schedule: Schedule,
    output: Path,
    team: Team,
    *,
    stop_at: int | None,
    save_minutes: float,
) -> Scores:
    """Train from the state in `output`, if there is one, and return the last held-out scores."""
    progress = first = _restore(task, output / TRAINING_FOLDER / _STATE_FILE)
    last_step = min(schedule.steps, stop_at or schedule.steps)
    began, last_save, has_estimate = time.monotonic(), 0.0, not team.is_writer
    display = {"desc": "Training", "unit": " steps", "disable": not team.is_writer}
    with tqdm(total=last_step, initial=first.steps, mininterval=1, **display) as bar:
        while progress.steps < last_step and schedule.share_done(progress) < 1:
            loss = task.step(progress.steps + 1, schedule.rate(progress))
            if not math.isfinite(loss):
                raise CtxembError(
                    f"The loss is not finite at step {progress.steps + 1}. Any checkpoint in "
                    f"{output} is from before that. Start again with a lower --learning-rate."
                )
            # One clock for all, as it decides the rate, the saves and the end.
            elapsed = team.mean(time.monotonic() - began)
            progress = Progress(progress.steps + 1, first.seconds + elapsed)
            pace = max(elapsed, 1e-6) / (progress.steps - first.steps)
            left = min(schedule.steps_left(progress, pace), last_step - progress.steps)
            bar.total = progress.steps + left
            bar.set_postfix_str(f"{loss:.3f} bits", refresh=False)
            bar.update()
            is_timed = elapsed > _SECONDS_BEFORE_ESTIMATE or progress.steps - first.steps >= 20
            if is_timed and not has_estimate:
                duration = timedelta(seconds=round(left * pace))
                _say(f"Expected duration: {duration} (h:mm:ss) for {left:,} more steps")
                has_estimate = True
            if left and elapsed - last_save >= 60 * save_minutes:
                _save(task, progress, output, team)
                last_save = team.mean(time.monotonic() - began)
    return _save(task, progress, output, team)


def _say(message: str) -> None:
    with tqdm.external_write_mode():
        print(message, flush=True)


def _save(task: Task, progress: Progress, output: Path, team: Team) -> Scores:
    scores = task.evaluate()
    if not all(math.isfinite(value) for part in scores.values() for value in part.values()):
        raise CtxembError(
            f"The held-out loss is not finite at step {progress.steps}, so nothing was saved. "
            "Start again with a lower --learning-rate."
        )
    tensors, values = task.get_state()

    def write() -> None:
        folder = output / TRAINING_FOLDER
        metadata = {"progress": json.dumps(asdict(progress)), "task": json.dumps(values)}
        write_atomically(folder / _STATE_FILE, tensors_to_bytes(tensors, metadata))
        task.checkpoint().write_files(output)
        report = json.dumps({**asdict(progress), "held_out": scores}, indent=1)
        write_atomically(folder / _SCORES_FILE, report.encode())
        for name, part in scores.items():
            listed = (f"{value:.3f} {key.replace('_', ' ')}" for key, value in part.items())
            _say(f"Step {progress.steps:,}, {name}, held out: {', '.join(listed)}")

    team.by_writer(write)
    return scores


def _restore(task: Task, path: Path) -> Progress:
    if not path.exists():
        return Progress()
    try:
        with safe_open(path, "pt") as saved:
            names, metadata = saved.keys(), saved.metadata()
            tensors = {name: saved.get_tensor(name) for name in names}
        task.set_state(tensors, json.loads(metadata["task"]))
        return Progress(**json.loads(metadata["progress"]))
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise CtxembError(
            f"{path} is damaged ({error}). Start a new run with --init-from {path.parents[1]}."
        ) from error
