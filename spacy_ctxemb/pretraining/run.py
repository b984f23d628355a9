"""Setting up a pretraining run in its folder, and resuming it, for every kind of model."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import torch

from ..corpora.text import read_passages
from ..errors import CtxembError, warn
from ..io.atomic import write_atomically
from ..io.checkpoint import FORMAT_VERSION, PRETRAINED, Checkpoint, read_config
from ..io.files import list_files
from ..io.outputs import OutputFolder, claim_folder
from .corpus import ShuffledCorpus, spool
from .distributed import Worker, join_workers
from .folder import TRAINING_FOLDER, reading_run_file
from .loop import Schedule, Scores, Task, train
from .settings import RunOptions, Settings, Situation, check_choices, option_name
from .tokens import tokenizer_for

KindSettings = TypeVar("KindSettings", bound=Settings)

_RUN_FILE = "run.json"


class Recipe(Protocol[KindSettings]):
    """What differs between the kinds of language model."""

    kind: str
    settings_type: type[KindSettings]

    def fixed_by(self, source: str | Path) -> dict[str, Any]:
        """The settings that cannot be chosen when this checkpoint is adapted."""

    def defaults(self, chosen: dict[str, Any], situation: Situation) -> dict[str, Any]:
        """A value for every setting but `lang`, `tokenize` and `seed`."""

    def first_checkpoint(
        self, settings: KindSettings, corpus: ShuffledCorpus, source: str | Path | None
    ) -> Checkpoint:
        """The model before the first step: a random one, or one made from `source`."""

    def plan(self, settings: KindSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        """The number of steps, and a few words on the model and its batches."""

    def make_task(
        self, settings: KindSettings, corpus: ShuffledCorpus, folder: Path, worker: Worker
    ) -> Task:
        """Load the checkpoint in `folder`, ready to train."""


@dataclass(frozen=True)
class _Record(Generic[KindSettings]):
    """What `run.json` holds, so that resuming needs no options.

    text_bytes: the size of the input files, by which other text is noticed.
    steps: the length of the schedule, if `max_steps` made it longer than the recipe's plan.
    """

    format_version: int
    settings: KindSettings
    epochs_chosen: bool
    max_hours: float | None
    text_bytes: int
    steps: int = 0

    def write(self, folder: Path) -> None:
        content = json.dumps(asdict(self), indent=1).encode()
        write_atomically(folder / TRAINING_FOLDER / _RUN_FILE, content)


def pretrain(
    recipe: Recipe[KindSettings],
    texts: Sequence[str | Path],
    output: str | Path,
    options: RunOptions,
    settings: dict[str, Any],
) -> Scores:
    """Start or resume the run in `output`, and return its last held-out scores.

    settings: values for fields of the recipe's settings. None stands for the default.
    """
    chosen = {name: value for name, value in settings.items() if value is not None}
    check_choices(chosen, recipe.settings_type)
    run = _Run(recipe, [Path(text) for text in texts], Path(output), options, chosen)
    with ExitStack() as lock, join_workers(options.gpu_id, options.mixed_precision) as worker:
        worker.on_main(lambda: run.prepare(lock, worker))
        return run.train(worker)


@dataclass(frozen=True)
class _Run(Generic[KindSettings]):
    """One call of `pretrain`. `chosen` holds the settings that the user gave."""

    recipe: Recipe[KindSettings]
    texts: list[Path]
    output: Path
    options: RunOptions
    chosen: dict[str, Any]

    def prepare(self, lock: ExitStack, worker: Worker) -> None:
        """Lock the folder until `lock` closes, and see to it that the folder holds this run."""
        options, output = self.options, self.output
        inputs = [] if self._resumes() else [*self.texts, options.valid, options.init_from]
        folder = lock.enter_context(
            claim_folder(
                output, PRETRAINED, force=options.force, inputs=inputs, resume=options.resume
            )
        )
        if not self._resumes():
            self._start(folder, worker)
        elif options.valid or options.init_from:
            print("The run goes on with its own weights and held-out text.", flush=True)
        record, corpus = self._read()
        _check_unchanged(self.chosen, asdict(record.settings), f"The run in {output}")
        if _size_on_disk(self.texts) != record.text_bytes:
            raise CtxembError(
                f"The run in {output} began on other text. To go on with this text, start a new "
                f"run with --init-from {output}."
            )
        planned, description = self.recipe.plan(record.settings, corpus)
        steps = record.steps or planned
        if not record.epochs_chosen and options.max_steps and options.max_steps > steps:
            steps = options.max_steps
            replace(record, steps=steps).write(output)
        characters = corpus.summary.characters
        print(f"{characters:,} characters; {description}; {steps:,} steps", flush=True)

    def train(self, worker: Worker) -> Scores:
        record, corpus = self._read()
        settings, options = record.settings, self.options
        steps = record.steps or self.recipe.plan(settings, corpus)[0]
        return train(
            self.recipe.make_task(settings, corpus, self.output, worker),
            Schedule(steps, settings.learning_rate, options.max_hours or record.max_hours),
            self.output,
            worker,
            stop_at=options.max_steps,
            save_minutes=options.save_minutes,
        )

    def _resumes(self) -> bool:
        return self.options.resume and (self.output / TRAINING_FOLDER / _RUN_FILE).exists()

    def _read(self) -> tuple[_Record[KindSettings], ShuffledCorpus]:
        if (kind := read_config(self.output)["kind"]) != self.recipe.kind:
            raise CtxembError(f"The run in {self.output} is one of `ctxemb pretrain {kind}`.")
        folder = self.output / TRAINING_FOLDER
        with reading_run_file(folder / _RUN_FILE) as path:
            saved = json.loads(path.read_bytes())
            saved["settings"] = self.recipe.settings_type(**saved["settings"])
            record: _Record[KindSettings] = _Record(**saved)
        return record, ShuffledCorpus(folder)

    def _start(self, folder: OutputFolder, worker: Worker) -> None:
        """Write all that a new run will read: the text, the settings and the first weights."""
        options, chosen, source = self.options, self.chosen, self.options.init_from
        if not options.force and PRETRAINED.find(self.output):
            raise CtxembError(
                f"{self.output} holds a model, but no run to resume. To train it further, pass "
                f"--init-from {self.output} and another --output. To replace it, pass --force."
            )
        if source is not None:
            fixed = self.recipe.fixed_by(source)
            _check_unchanged(chosen, fixed, f"The model {source}")
            chosen = {"lang": read_config(source).get("lang") or "en", **chosen, **fixed}
        chosen = {"lang": "en", "tokenize": True, "seed": 0, **chosen}
        tokenizer_for(chosen["lang"])  # A wrong code should fail before the text is read.
        with folder.replace() as draft:
            corpus = self._copy_text(draft / TRAINING_FOLDER)
            situation = Situation(
                characters=corpus.summary.characters,
                gpus=worker.world_size if worker.device.type == "cuda" else 0,
                adapting=source is not None,
                has_budget=options.max_hours is not None,
            )
            settings = self.recipe.settings_type(**self.recipe.defaults(chosen, situation) | chosen)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(settings.seed)
                self.recipe.first_checkpoint(settings, corpus, source).write_files(draft)
            size = _size_on_disk(self.texts)
            record = _Record(FORMAT_VERSION, settings, "epochs" in chosen, options.max_hours, size)
            record.write(draft)

    def _copy_text(self, folder: Path) -> ShuffledCorpus:
        valid, encoding = self.options.valid, self.options.encoding
        folder.mkdir()
        corpus = spool(
            read_passages(self.texts, encoding),
            folder,
            name=", ".join(map(str, self.texts)),
            held_out=None if valid is None else read_passages([Path(valid)], encoding),
        )
        if valid is None and not corpus.summary.withheld:
            warn("The text has too few distinct lines to hold any out: scores are on seen text.")
        return corpus


def _check_unchanged(chosen: dict[str, Any], fixed: dict[str, Any], owner: str) -> None:
    for name in sorted(chosen.keys() & fixed.keys()):
        if chosen[name] != fixed[name]:
            raise CtxembError(f"{owner} has {option_name(name)} {fixed[name]}, not {chosen[name]}.")


def _size_on_disk(paths: Sequence[Path]) -> int:
    return sum(file.stat().st_size for path in paths for file in list_files(path))
