"""Setting up a pretraining run in its folder, and resuming it, for every kind of model."""

import json
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch

from ..corpora.text import read_passages
from ..errors import CtxembError, check_choice, check_rates, warn
from ..io.atomic import write_atomically
from ..io.checkpoint import FORMAT_VERSION, PRETRAINED, read_config
from ..io.files import list_files
from ..io.interrupts import sigterm_as_interrupt, uninterrupted
from ..io.outputs import claim_workplace
from ..io.terminal import printable
from .corpus import (
    TRAINING_FOLDER,
    ShuffledCorpus,
    has_corpus,
    reading_run_file,
    remove_corpus,
    spool,
    tokenize,
)
from .distributed import Worker, join_workers
from .loop import Schedule, train
from .task import Scores, Settings, Situation, Task

_RUN_FILE = f"{TRAINING_FOLDER}/run.json"
_CHOICES = {"direction": ("both", "forward", "backward"), "cell": ("lstm", "gru")}


@dataclass
class _Record:
    """What `run.json` holds, so that resuming needs no options.

    text_bytes: the size of the input files, by which other text is noticed.
    steps: the length of the schedule, if `max_steps` made it longer than the task's plan.
    withheld: whether some of the text was kept out of training. It is set when the run finishes
        and deletes its copy of the text, which is read again in this `encoding`.
    """

    settings: Settings
    epochs_chosen: bool
    max_hours: float | None
    text_bytes: int
    encoding: str | None = None
    steps: int = 0
    withheld: bool | None = None
    format_version: int = FORMAT_VERSION

    def write(self, folder: Path) -> None:
        write_atomically(folder / _RUN_FILE, json.dumps(asdict(self), indent=1).encode())


@dataclass
class Run:
    """One call of a `pretrain_` function, with the arguments that `pretrain_flair` describes."""

    task_type: type[Task[Any]]
    texts: Sequence[str | Path]
    output: str | Path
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
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        self.texts = list(self.texts)  # They are read several times, and may come from a `glob`.
        # A run that is to replace an earlier one moves on to a folder beside the output.
        self._folder = Path(self.output)
        self._chosen = {name: value for name, value in self.settings.items() if value is not None}
        known = sorted(field.name for field in fields(self.task_type.settings_type))
        if unknown := [name for name in self._chosen if name not in known]:
            raise CtxembError(f"There is no setting {unknown[0]!r}. Known: {', '.join(known)}.")
        limits = {"max_steps": self.max_steps, "max_hours": self.max_hours}
        for name, value in (limits | self._chosen).items():
            _check_range(name, value)

    def complete(self) -> Scores:
        """Start or resume the run, train it, and return its last held-out scores."""
        with (
            sigterm_as_interrupt(),
            ExitStack() as lock,
            join_workers(self.gpu_id, self.mixed_precision) as worker,
        ):
            self._folder, record, schedule = worker.on_main(lambda: self._prepare(lock, worker))
            corpus = ShuffledCorpus(self._folder / TRAINING_FOLDER)
            # No name here holds the task, since it must be freed before the processes part.
            scores = train(
                self.task_type(record.settings, corpus, self._folder, worker),
                schedule,
                self.max_steps,
                self.save_minutes,
            )
            worker.on_main(lambda: self._finish(record, corpus))
            return scores

    def _prepare(self, lock: ExitStack, worker: Worker) -> tuple[Path, _Record, Schedule]:
        """Lock a folder, and see to it that it holds this run and its text."""
        inputs = [] if self._resumes() else [*self.texts, self.valid, self.init_from]
        anew = self.force and not self._resumes()
        claim = claim_workplace(
            self.output, PRETRAINED, force=self.force, resume=self.resume, inputs=inputs, anew=anew
        )
        self._workplace = lock.enter_context(claim)
        folder = self._folder = self._workplace.path
        if not self._resumes():
            self._start(worker)
        elif self.init_from:
            worker.say("The run goes on with its own weights.")
        record = self._read_record()
        if record.withheld is not None and not has_corpus(folder / TRAINING_FOLDER):
            self._copy_text_again(record)
        if self._workplace.replaces:
            worker.say(printable(self._workplace.notice))
        corpus = ShuffledCorpus(folder / TRAINING_FOLDER)
        planned, description = self.task_type.plan(record.settings, corpus)
        steps = record.steps or planned
        if not record.epochs_chosen and self.max_steps and self.max_steps > steps:
            steps = record.steps = self.max_steps
            record.write(folder)
        worker.say(f"{corpus.summary.characters:,} characters; {description}; {steps:,} steps")
        hours = self.max_hours or record.max_hours
        return folder, record, Schedule(steps, record.settings.learning_rate, hours)

    def _finish(self, record: _Record, corpus: ShuffledCorpus) -> None:
        """Delete the copy of the text, and put the result in its place."""
        with uninterrupted():
            record.withheld = corpus.summary.withheld
            record.write(self._folder)
            remove_corpus(corpus.folder)
            self._workplace.finish()

    def _resumes(self) -> bool:
        return self.resume and (self._folder / _RUN_FILE).exists()

    def _read_record(self) -> _Record:
        """Refuses a run of another kind, with other settings or on other text."""
        owner = f"The run in {self._folder}"
        if (kind := read_config(self._folder)["kind"]) != self.task_type.kind:
            raise CtxembError(f"{owner} is one of `ctxemb pretrain {kind}`.")
        with reading_run_file(self._folder / _RUN_FILE) as path:
            saved = json.loads(path.read_bytes())
            saved["settings"] = self.task_type.settings_type(**saved["settings"])
            record = _Record(**saved)
        _check_unchanged(self._chosen, asdict(record.settings), owner)
        if self._text_bytes() != record.text_bytes:
            raise CtxembError(
                f"{owner} began on other text. To go on with this text, start a new run with "
                f"--init-from {self._folder}."
            )
        return record

    def _start(self, worker: Worker) -> None:
        """Write all that a new run will read: the text, the settings and the first weights."""
        task, chosen, source = self.task_type, self._chosen, self.init_from
        if not self.force and PRETRAINED.find(self._folder):
            raise CtxembError(
                f"{self._folder} holds a model, but no run to resume. To train it further, pass "
                f"--init-from {self._folder} and another --output. To replace it, pass --force."
            )
        if source is not None:
            fixed = task.fixed_by(source)
            _check_unchanged(chosen, fixed, f"The model {source}")
            chosen = {"lang": read_config(source).get("lang") or "en", **chosen, **fixed}
        chosen = {"lang": "en", "tokenize": True, "seed": 0, **chosen}
        tokenize("", chosen["lang"])  # A wrong code should fail before the text is read.
        with self._workplace.replace() as draft:
            corpus = self._copy_text(draft, [self.valid] if self.valid else [], self.encoding)
            situation = Situation(
                chosen,
                characters=corpus.summary.characters,
                gpus=worker.world_size if worker.device.type == "cuda" else 0,
                adapting=source is not None,
                has_budget=self.max_hours is not None,
            )
            settings = task.settings_type(**task.defaults(situation) | chosen)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(settings.seed)
                task.begin(settings, corpus, source).write_files(draft)
            size = self._text_bytes()
            _Record(settings, "epochs" in chosen, self.max_hours, size, self.encoding).write(draft)

    def _copy_text_again(self, record: _Record) -> None:
        """Read the text of a finished run, so that the same passages are trained on as before."""
        valid: Sequence[str | Path] = []
        if not record.withheld and self.valid:
            valid = [self.valid]
        elif not record.withheld:
            warn("The run held out none of this text. Without --valid, scores are on seen text.")
            valid = self.texts
        try:
            self._copy_text(self._folder, valid, record.encoding or self.encoding)
        except BaseException:
            remove_corpus(self._folder / TRAINING_FOLDER)
            raise

    def _copy_text(self, run: Path, valid: Sequence[str | Path], encoding: str) -> ShuffledCorpus:
        corpus = spool(
            read_passages(map(Path, self.texts), encoding),
            run / TRAINING_FOLDER,
            name=", ".join(map(str, self.texts)),
            held_out=read_passages(map(Path, valid), encoding) if valid else None,
        )
        if not valid and not corpus.summary.withheld:
            warn("The text has too few distinct lines to hold any out: scores are on seen text.")
        return corpus

    def _text_bytes(self) -> int:
        return sum(file.stat().st_size for text in self.texts for file in list_files(Path(text)))


def _option(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _check_range(name: str, value: Any) -> None:
    if value is None or isinstance(value, bool) or name in ("lang", "seed"):
        return
    if name in _CHOICES:
        check_choice(_option(name), value, _CHOICES[name])
    elif name in ("dropout", "weight_decay"):
        check_rates(**{_option(name): value})
    elif name == "highway_layers":
        if value < 0:
            raise CtxembError(f"{_option(name)} must be at least 0, not {value}.")
    elif not 0 < value < math.inf:
        raise CtxembError(f"{_option(name)} must be above 0, not {value}.")


def _check_unchanged(chosen: dict[str, Any], fixed: dict[str, Any], owner: str) -> None:
    for name in sorted(chosen.keys() & fixed.keys()):
        if chosen[name] != fixed[name]:
            raise CtxembError(f"{owner} has {_option(name)} {fixed[name]}, not {chosen[name]}.")
